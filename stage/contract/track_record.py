"""How each worker and model has done. Time and cost count every attempt, the wasted ones too."""

from collections import Counter, defaultdict
from typing import Any

from django.db.models import Count, F, Q, Sum

from governance.models import Binding, Execution, reading
from governance.rules.evidence.facts import Verdict
from governance.rules.states import Decision, ExecutionState
from stage.contract.changes import Follower, changed_tasks
from stage.contract.shapes import Shape

SPAN = 256  # of the log. Tasks that were planned within one are added up together.
SPANS_AT_ONCE = 200

_ACCEPTED = Q(claim__review__decision=Decision.ACCEPT)
SUMS: dict[str, Any] = {
    "attempts": Count("pk"),
    "crashes": Count("pk", filter=Q(state=ExecutionState.FAILED)),
    "claims": Count("claim"),
    "accepted": Count("claim", filter=_ACCEPTED),
    "judged_first": Count("claim__review", filter=Q(claim__is_first=True)),
    "accepted_first": Count("claim", filter=_ACCEPTED & Q(claim__is_first=True)),
    "time": Sum("seconds"),
    "cost": Sum("cost_usd"),
    "tokens": Sum("input_tokens") + Sum("output_tokens"),
    **{verdict.value: Count("claim", filter=Q(claim__evidence__verdict=verdict)) for verdict in Verdict},
}


class Subtotals(Follower):
    spans: dict[int, list[dict[str, Any]]]
    totals: dict[tuple[str, str | None], Counter[str]]  # by worker and model

    def forget(self) -> None:
        self.spans, self.totals = defaultdict(list), defaultdict(Counter)

    def note(self, since: int) -> None:
        if not since:
            self._add_up(Q())
            return
        spans = sorted({seq // SPAN for seq, _ in changed_tasks(since)})
        for at in range(0, len(spans), SPANS_AT_ONCE):
            within = Q()
            for span in spans[at : at + SPANS_AT_ONCE]:
                within |= Q(task__created_seq__range=(span * SPAN, (span + 1) * SPAN - 1))
                for row in self.spans.pop(span, ()):
                    self.totals[row["worker"], row["model"]].subtract({name: row[name] for name in SUMS})
            self._add_up(within)

    def _add_up(self, within: Q) -> None:
        runs: Any = Execution.objects.filter(within).exclude(claim__by_lead=True)
        for row in runs.values("worker", "model", span=F("task__created_seq") / SPAN).annotate(**SUMS):
            self.spans[row["span"]].append(row)
            self.totals[row["worker"], row["model"]].update({name: row[name] for name in SUMS})


_subtotals = Subtotals()


def _per(amount: float, among: int) -> float | None:
    return round(amount / among, 4) if among else None


def track_record() -> list[Shape]:
    with _subtotals.turn, reading():
        _subtotals.catch_up()
        names = dict(Binding.objects.values_list("pk", "role_name"))
        totals = {pairing: sums.copy() for pairing, sums in _subtotals.totals.items() if sums["attempts"]}
    found = [
        {
            "workerBindingId": worker,
            "workerName": names[worker],
            "model": model,
            **{name: row[name] for name in ("attempts", "crashes", "claims", "accepted", "tokens")},
            "verdicts": {verdict.value: row[verdict] for verdict in Verdict},
            "costUsd": round(row["cost"], 4),
            "firstTimeAcceptance": _per(row["accepted_first"], row["judged_first"]),
            "attemptsPerAccepted": _per(row["attempts"], row["accepted"]),
            "secondsPerAccepted": _per(row["time"], row["accepted"]),
            "costUsdPerAccepted": _per(row["cost"], row["accepted"]),
        }
        for (worker, model), row in totals.items()
    ]
    return sorted(found, key=lambda row: (row["workerName"], row["model"] or ""))
