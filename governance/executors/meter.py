"""Counts what an execution spends, and cuts it off at a limit. Time spent paused does not count."""

import time
from dataclasses import replace

from governance.rules import limits
from governance.rules.limits import Limits, Usage
from governance.workspace.processes import Leash


def amount(reported: object) -> int:
    """A count as an agent reported it. Nonsense counts as nothing."""
    return int(reported) if isinstance(reported, int | float) and 0 <= reported < 1e12 else 0


def dollars(reported: object) -> float:
    return float(reported) if isinstance(reported, int | float) and 0 <= reported < 1e9 else 0


class Meter:
    def __init__(self, allowed: Limits, leash: Leash) -> None:
        self.limits, self._leash = allowed, leash
        self.today = Usage()  # the territory's, as last read
        self._earlier = self._this_turn = Usage()
        self._turns, self._seconds, self._silence, self._ticked = 0, 0.0, 0.0, time.monotonic()

    @property
    def usage(self) -> Usage:
        return replace(self._earlier + self._this_turn, turns=self._turns, seconds=self._seconds)

    @property
    def dollars_left(self) -> float:
        return min(self.limits["cost_usd"] - self.usage.cost_usd, self.limits["daily_cost_usd"] - self.today.cost_usd)

    def begin_turn(self) -> None:
        if cause := limits.day_is_spent(self.limits, self.today):
            self._leash.cut(cause)
        self._leash.check()
        self._earlier, self._this_turn = self._earlier + self._this_turn, Usage()
        self._turns += 1
        self.today += Usage(turns=1)

    def report(self, this_turn: Usage) -> None:
        """All that this turn has used so far. A later report replaces an earlier one."""
        self._this_turn = this_turn
        self._enforce()

    def heard(self) -> None:
        self._silence = 0

    def tick(self) -> None:
        now = time.monotonic()
        passed, self._ticked = 0 if self._leash.paused else now - self._ticked, now
        self._seconds += passed
        self._silence += passed

    def enforce(self) -> None:
        if self._silence >= self.limits["silence_seconds"]:
            self._leash.cut(limits.spent(self.limits, "silence_seconds"))
        self._enforce()

    def _enforce(self) -> None:
        if cause := limits.first_spent(self.limits, self.usage) or limits.first_spent(
            self.limits, self.today, "daily_"
        ):
            self._leash.cut(cause)
