"""Prometheus metrics. They are read from the ledger, so every web process gives the same."""

from collections import Counter
from collections.abc import Iterator, Mapping

from django.db.models import Sum
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from governance.models import DailyUse, Event, Execution, LaneCount, reading
from governance.rules.states import LIVE
from stage.contract import reads
from stage.contract.attention import attention


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"kingdom_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([str(key)], value)
    return gauge


class Ledger(Collector):
    def collect(self) -> Iterator[Metric]:
        live = Counter(Execution.objects.live().values_list("state", flat=True))
        runners = {f"{each['name']} {each['runnerId'][:6]}": each for each in reads.runners()}
        spent = DailyUse.objects.aggregate(tokens=Sum("input_tokens") + Sum("output_tokens"), cost=Sum("cost_usd"))
        yield CounterMetricFamily("kingdom_events", "The ledger's revision", Event.objects.revision())
        yield CounterMetricFamily("kingdom_tokens", "Tokens that agents have spent", spent["tokens"] or 0)
        yield CounterMetricFamily("kingdom_cost_usd", "Cost that agents have reported", spent["cost"] or 0)
        yield GaugeMetricFamily("kingdom_needs", "Things that wait for a person", attention().total)
        yield _gauge("tasks", "Tasks", "column", LaneCount.objects.of())
        yield _gauge("executions", "Live executions", "state", {state: live[state] for state in LIVE})
        for key in ("slots", "executions"):
            yield _gauge(f"runner_{key}", f"Its {key}", "runner", {name: each[key] for name, each in runners.items()})
        ages = {name: reads.silence_of(each) for name, each in runners.items()}
        yield _gauge("runner_silence_seconds", "Time since its last heartbeat", "runner", ages)


def text() -> bytes:
    with reading():
        return generate_latest(Ledger())
