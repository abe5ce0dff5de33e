"""Finds the runners that are gone, and ends what they held."""

import time
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from governance.actions import runners
from governance.backends import backend
from governance.models import Execution, RunnerRecord
from governance.workspace import files, processes
from governance.workspace.cell import temporary_folder
from governance.workspace.homes import PrivateHome
from governance.workspace.locks import is_held
from governance.workspace.workspaces import root_of


def sign_of_life(runner: str) -> Path:
    """A file that a runner keeps locked for as long as it lives."""
    return Path(settings.KINGDOM_HOME, "runners", runner)


def reclaim_orphans() -> None:
    """Of this home's runners. There is no need to wait for one, nor to doubt it after the machine has slept."""
    signs = list(sign_of_life("any").parent.iterdir())
    held = list(Execution.objects.held().values_list("pk", "task", "runner"))
    homes = dict(RunnerRecord.objects.values_list("pk", "home"))
    ours = {runner for runner, home in homes.items() if home == settings.KINGDOM_HOME_ID or not backend().is_shared}
    suspects = {
        *ours,
        *(sign.name for sign in signs),
        *(runner for *_, runner in held if runner and runner not in homes),
    }
    for dead in (runner for runner in suspects if not is_held(sign_of_life(runner))):
        for execution_id, task_id, _ in (each for each in held if each[2] == dead):
            processes.sweep(execution_id)
            with suppress(OSError):
                PrivateHome(root_of(settings.KINGDOM_SITE, task_id)).call_in()
                files.remove_tree(temporary_folder(execution_id))
        # One with no record may be another machine's, which has enrolled again since.
        runners.strike_off(dead, None if dead in ours or sign_of_life(dead).exists() else -1)
        sign_of_life(dead).unlink(missing_ok=True)


class Lookout:
    """Watches other machines' heartbeats. No clocks are compared, and time that it did not watch does not count."""

    def __init__(self) -> None:
        self._silent: dict[str, tuple[int, float]] = {}  # each runner's last beat, and for how long
        self._last_look = float("-inf")

    def look(self, now: float | None = None) -> None:
        others, lease = RunnerRecord.objects.elsewhere(), settings.KINGDOM_LEASE_SECONDS
        now = time.monotonic() if now is None else now
        watched, self._last_look = now - self._last_look, now
        known = self._silent if watched < lease / 2 else {}  # else the database may have been away for them too
        self._silent = {}
        for runner in others:
            beats, silence = known.get(runner.pk, (None, 0))
            self._silent[runner.pk] = runner.beats, silence + watched if beats == runner.beats else 0
            if self._silent[runner.pk][1] > lease:
                runners.strike_off(runner.pk, runner.beats)
