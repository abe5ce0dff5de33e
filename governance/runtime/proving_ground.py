"""Runs a task's checks on any commit: confined, in a clean checkout, after the territory's set-up."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from datetime import timedelta
from itertools import count
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from governance.executors.transcript import Transcript
from governance.models import KnownResult, Task
from governance.rules.evidence.facts import Check, Result, Results
from governance.rules.permissions import Permission, fingerprint
from governance.rules.text import excerpt
from governance.runtime.duty import Chore
from governance.workspace import checks, files, preparation
from governance.workspace.cell import Cell, furnished
from governance.workspace.checkouts import Overlay, check_out
from governance.workspace.confinement.bounds import Access
from governance.workspace.confinement.mechanisms import is_available
from governance.workspace.git import WorkspaceError
from governance.workspace.homes import PrivateHome
from governance.workspace.locks import locked, named_lock
from governance.workspace.workspaces import history_of, subfolder

KNOWN_FOR = timedelta(days=1)  # a check may also depend on things outside the commit
SETUP_SECONDS = 1800


class SetUpFailed(WorkspaceError):
    pass


class ProvingGround:
    def __init__(self, chore: Chore, task: Task) -> None:
        self._chore, self._task, self._site = chore, task, settings.KINGDOM_SITE
        self.repository = history_of(self._site, task.ground)
        self.masks = Transcript(lambda *_: None, 0)
        self._folder, self._numbers = self._site.home / "checkouts" / chore.leash.mark, count()
        # Unconfined only where nothing can confine, and a person has let this task's own code run so.
        ran_free = task.latest_execution and task.latest_execution.permission == Permission.FULL_ACCESS
        self._confined = not ran_free or is_available(self._site.confinement)

    def __enter__(self) -> "ProvingGround":
        files.remove_tree(self._folder)
        return self

    def __exit__(self, *_: object) -> None:
        files.remove_tree(self._folder)

    def run(self, commit: str, overlay: Overlay = (), *, trusted: bool = False) -> Results:
        with self.cell(commit, overlay, trusted=trusted) as cell:
            if setup := self._task.territory.setup:
                done = checks.run(cell, Check("setup", setup, timeout_seconds=SETUP_SECONDS), self.masks.mask)
                if not done.passed:
                    how = done.trouble or f"failed with status {done.exit_code}"
                    raise SetUpFailed(f"The territory's setup command {how}. {excerpt(done.output, 1000)}".strip())
            return {check: checks.run(cell, check, self.masks.mask) for check in self._task.all_checks}

    def on_the_branch(self, commit: str, *, afresh: bool = False) -> Results:
        """The results on a commit of the territory's own. Empty if it cannot be set up."""
        keys = self._keys(commit)
        lock = named_lock(self._site.home, Path(self._task.territory_id, commit))
        with locked(lock), ExitStack() as stack:  # the others that start from this commit wait, and then find it known
            stack.callback(lock.unlink)
            fresh = KnownResult.objects.filter(created_at__gt=timezone.now() - KNOWN_FOR)
            stored = {} if afresh else fresh.in_bulk(keys.values())
            results = {check: Result.stored(stored[key].result) for check, key in keys.items() if key in stored}
            if results.keys() != keys.keys():  # all of them, since one may need what another has built
                try:
                    results = self.run(commit, trusted=self._task.branch is not None)
                except SetUpFailed:
                    return {}
                self.remember(commit, results)
        return results

    @transaction.atomic
    def remember(self, commit: str, results: Results) -> None:
        now = timezone.now()
        KnownResult.objects.filter(created_at__lt=now - KNOWN_FOR).delete()
        for check, key in self._keys(commit).items():
            if results[check].trouble:  # those after it may have failed for that
                break
            KnownResult(key=key, result=asdict(results[check]), created_at=now).save()

    def _keys(self, commit: str) -> dict[Check, str]:
        """A result holds for a check that comes after the same others."""
        territory, checks = self._task.territory, self._task.all_checks
        facts = [territory.pk, territory.workspace_path or territory.remote, territory.setup, territory.carry, commit]
        return {check: fingerprint([facts, *map(asdict, checks[: at + 1])]) for at, check in enumerate(checks)}

    @contextmanager
    def cell(
        self, commit: str, overlay: Overlay = (), *, trusted: bool = False, carrying: bool = True
    ) -> Iterator[Cell]:
        """Only the territory's own commits may write the dependency cache. A worker's code gets a copy to spoil."""
        root, repository = self._folder / str(next(self._numbers)), self.repository
        tree, cache = root / "tree", self._site.home / "caches" / f"checks-{self._task.territory_id}"
        check_out(self._site, repository, commit, tree, overlay, confined=self._confined)
        folder = subfolder(tree, repository)
        if carrying:
            self.masks.hide(preparation.copy_carried(repository, folder, self._task.territory.carry).secrets)
        if not trusted:
            with suppress(OSError):  # a partial copy is only a colder cache
                shutil.copytree(cache, root / "cache", symlinks=True)
            cache = root / "cache"
        home = PrivateHome(root)
        home.renew(keep_sessions=False)
        try:
            with furnished(
                self._site,
                self._chore.leash,
                folder=folder,
                home=home,
                cache=cache,
                checkout=repository.checkout,
                holding=self._chore.holding,
                confined=self._confined,
            ) as cell:
                yield cell.granting(Access.WRITE, tree).granting(Access.READ, repository.common_dir / "objects")
        finally:
            home.call_in()
