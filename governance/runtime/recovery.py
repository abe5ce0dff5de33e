"""Finds the executions whose runner is gone."""

from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.utils import timezone

from governance.actions import reports
from governance.models import Execution
from governance.workspace import files, processes
from governance.workspace.cell import temporary_folder
from governance.workspace.homes import PrivateHome
from governance.workspace.locks import is_held
from governance.workspace.workspaces import root_of

LEASE = timedelta(seconds=30)


def sign_of_life(runner: str) -> Path:
    """A file that a runner keeps locked for as long as it lives."""
    return Path(settings.KINGDOM_HOME, "runners", runner)


def _is_gone(runner: str, heartbeat: datetime | None) -> bool:
    sign = sign_of_life(runner)
    if sign.exists():  # it ran on this home, so there is no need to wait, nor to doubt it after the machine slept
        return not is_held(sign)
    return heartbeat is None or heartbeat < timezone.now() - LEASE


def reclaim_orphans() -> None:
    # Listed first: a runner that is dead by now can take nothing more, so its sign can go afterwards.
    dead = [sign for sign in sign_of_life("any").parent.iterdir() if not is_held(sign)]
    held = Execution.objects.held().values_list("pk", "task", "runner", "heartbeat_at")
    for execution_id, task_id, runner, heartbeat in held:
        assert runner
        if _is_gone(runner, heartbeat):
            processes.sweep(execution_id)
            with suppress(OSError):
                PrivateHome(root_of(settings.KINGDOM_SITE, task_id)).call_in()
                files.remove_tree(temporary_folder(execution_id))
            reports.reclaim(execution_id, runner)
    for sign in dead:
        sign.unlink(missing_ok=True)
