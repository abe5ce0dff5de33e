"""Bounds the disk that workspaces take. A worktree goes once its work is on its branch, and comes back on demand."""

import logging
import time
from contextlib import suppress

from django.conf import settings

from governance.models import Task
from governance.rules.errors import Refusal
from governance.rules.states import FINAL, Shelf
from governance.workspace import files, workspaces
from governance.workspace.git import WorkspaceError

CACHE_SECONDS = 30 * 24 * 3600

log = logging.getLogger(__name__)
_warned: set[str] = set()


def tidy() -> None:
    site = settings.KINGDOM_SITE
    last_used = {root.name: root.stat().st_mtime for root in (site.home / "workspaces").iterdir()}
    tasks = Task.objects.with_deleted().select_related("territory", "latest_execution").in_bulk(last_used).values()
    resting = sorted((task for task in tasks if not task.live_execution), key=lambda task: -last_used[task.pk])
    unfinished = [task for task in resting if task.status not in FINAL and task.lane not in list(Shelf)]
    kept = set(unfinished[: settings.KINGDOM_KEEP_WORKTREES])
    for task in (task for task in resting if task not in kept):
        try:
            with suppress(BlockingIOError):
                workspaces.clear_away(site, task.ground)
        except (WorkspaceError, Refusal, OSError) as error:
            if task.pk not in _warned:
                log.warning("The workspace of task %s is kept: %s", task.pk, error)
                _warned.add(task.pk)
    for cache in (site.home / "caches").iterdir():
        if cache.stat().st_mtime < time.time() - CACHE_SECONDS:
            files.remove_tree(cache)
