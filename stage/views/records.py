"""Insights, and the event log."""

from collections.abc import Mapping
from datetime import date
from typing import Any, NamedTuple

from django.db.models import Sum
from django.http import HttpRequest

from governance.models import DailyUse, Event, Task
from governance.rules.events import EventType
from governance.rules.evidence.facts import Verdict
from governance.rules.states import Decision
from stage.contract.throughput import throughput
from stage.contract.track_record import track_record
from stage.views.frame import Context, number, page, words

EVENTS = 50
SHARES = (Verdict.SUPPORTED, Verdict.SUSPECT, Verdict.CONTRADICTED, Verdict.UNVERIFIED)


class Bar(NamedTuple):
    """In hundredths of the chart."""

    series: str
    at: float
    start: float
    length: float
    day: date | None
    value: float


def _stacked(values: Mapping[Any, float], full: float, at: float = 0, day: date | None = None) -> list[Bar]:
    bars, start = [], 0.0
    for series, value in values.items():
        if value:
            bars.append(Bar(series, at, round(start, 2), round(100 * value / full, 2), day, value))
            start += 100 * value / full
    return bars


def _chart(days: list[date], values: Mapping[date, Mapping[Any, float]]) -> Context:
    totals = [sum(each.values()) for each in values.values()]
    peak = max(totals, default=0)
    bars = [bar for at, day in enumerate(days) for bar in _stacked(values.get(day, {}), peak, at * 10 + 1, day)]
    return {"bars": bars, "peak": peak, "total": sum(totals), "first": days[0], "last": days[-1]}


@page("insights.html")
def insights(request: HttpRequest) -> Context:
    verdicts = throughput()
    days = list(verdicts)
    use = DailyUse.objects.filter(day__gte=days[0]).values("day")
    spent = list(use.annotate(cost=Sum("cost_usd"), tokens=Sum("input_tokens") + Sum("output_tokens")))
    record = track_record()
    return {
        "section": "insights",
        "still": True,
        "throughput": _chart(days, verdicts),
        "accepted": sum(day[Decision.ACCEPT] for day in verdicts.values()),
        "cost": _chart(days, {row["day"]: {"spend": row["cost"]} for row in spent}),
        "tokens": _chart(days, {row["day"]: {"spend": row["tokens"]} for row in spent}),
        "record": [
            row | {"bars": _stacked({each: row["verdicts"][each] for each in SHARES}, row["claims"])} for row in record
        ],
        "shares": SHARES,
    }


@page("log.html")
def log(request: HttpRequest) -> Context:
    chosen = {name: words(request, name) for name in ("type", "target", "caller")}
    filters = {
        "type": chosen["type"],
        "target_id": chosen["target"],
        "caller__icontains": chosen["caller"],
        "seq__lt": number(request, "before"),
    }
    events = list(
        Event.objects.filter(**{name: value for name, value in filters.items() if value}).order_by("-seq")[: EVENTS + 1]
    )
    about = [event.target_id if event.target_type == "task" else event.payload.get("task_id") for event in events]
    titles = dict(Task.objects.filter(pk__in=[each for each in about if each]).values_list("pk", "title"))
    return {
        "section": "log",
        "chosen": chosen,
        "types": list(EventType),
        "rows": [
            (event, task_id, titles.get(task_id or "")) for event, task_id in zip(events[:EVENTS], about, strict=False)
        ],
        "older": events[EVENTS - 1].seq if events[EVENTS:] else None,
    }
