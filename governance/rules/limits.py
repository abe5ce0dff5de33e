"""What an execution, and a territory in one day, may spend."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import timedelta

from governance.rules.claims import Interrupted

PER_EXECUTION = {"seconds": 2 * 3600, "silence_seconds": 1800, "turns": 5, "tokens": 50_000_000, "cost_usd": 25}
PER_DAY = {"daily_tokens": 500_000_000, "daily_cost_usd": 250}
UNITS = {
    "seconds": "seconds",
    "silence_seconds": "seconds of silence",
    "turns": "turns",
    "tokens": "tokens",
    "cost_usd": "US dollars",
}
PROVIDER_REFUSED = "provider-refused"
RETRIES = 3

Limits = Mapping[str, float]


def in_force(territory: Limits, task: Limits) -> dict[str, float]:
    """A task's limits replace the defaults, but cannot loosen what the Owner set for the territory."""
    own = {name: min(value, territory.get(name, value)) for name, value in task.items()}
    return {**PER_EXECUTION, **PER_DAY, **territory, **own}


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0  # cached ones too
    output_tokens: int = 0
    cost_usd: float = 0
    turns: int = 0
    seconds: float = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, part.name) + getattr(other, part.name) for part in fields(self)))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, part.name) - getattr(other, part.name) for part in fields(self)))


def spent(limits: Limits, name: str) -> Interrupted:
    unit = UNITS[name.removeprefix("daily_")] + (" a day in this territory" if name.startswith("daily_") else "")
    return Interrupted(f"limit-{name.replace('_', '-')}", f"The limit of {limits[name]:,.10g} {unit} is spent.")


def first_spent(limits: Limits, usage: Usage, prefix: str = "") -> Interrupted | None:
    """Turns are left out: a turn that has begun may finish."""
    for name in ("seconds", "tokens", "cost_usd"):
        if getattr(usage, name) >= limits.get(prefix + name, float("inf")):
            return spent(limits, prefix + name)
    return None


def day_is_spent(limits: Limits, today: Usage) -> Interrupted | None:
    if today.turns >= limits.get("daily_turns", float("inf")):
        return spent(limits, "daily_turns")
    return first_spent(limits, today, "daily_")


def hold_time(retry_no: int) -> timedelta:
    """5 minutes, then 20, 80 and 320: together longer than a subscription's five-hour window."""
    return timedelta(minutes=5 * 4 ** min(retry_no, RETRIES))
