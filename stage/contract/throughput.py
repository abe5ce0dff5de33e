"""How many verdicts of each kind were given on each day."""

from array import array
from bisect import bisect_left, insort
from datetime import date, datetime, time, timedelta

from django.utils import timezone

from governance.models import Review, reading
from governance.rules.states import Decision
from stage.contract.changes import Follower

DAYS = 30


class VerdictTimes(Follower):
    """Times and not days, since each reader's days begin in their own zone."""

    times: dict[Decision, "array[float]"]

    def forget(self) -> None:
        self.times = {decision: array("d") for decision in Decision}

    def note(self, since: int) -> None:
        recent = Review.objects.filter(created_at__gte=timezone.now() - timedelta(days=DAYS + 1))
        found = Review.objects.filter(event__gt=since) if since else recent.order_by("created_at")
        for decision, given_at in found.values_list("decision", "created_at").iterator():
            insort(self.times[Decision(decision)], given_at.timestamp())


_verdicts = VerdictTimes()


def throughput() -> dict[date, dict[Decision, int]]:
    """For the last days in the reader's zone, oldest first."""
    days = [timezone.localdate() - timedelta(days=back) for back in range(DAYS - 1, -2, -1)]
    starts = [timezone.make_aware(datetime.combine(day, time())).timestamp() for day in days]
    with _verdicts.turn, reading():
        _verdicts.catch_up()
        before = {kind: [bisect_left(times, start) for start in starts] for kind, times in _verdicts.times.items()}
    return {
        day: {kind: so_far[at + 1] - so_far[at] for kind, so_far in before.items()} for at, day in enumerate(days[:-1])
    }
