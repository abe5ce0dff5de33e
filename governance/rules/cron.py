"""When a schedule is due: five cron fields, read on the wall clock of the rule's own zone."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from cronsim.cronsim import Field

HORIZON = timedelta(days=1830)
FIELDS = {
    Field.MINUTE: "minute field (0 to 59)",
    Field.HOUR: "hour field (0 to 23)",
    Field.DAY: "day field (1 to 31)",
    Field.MONTH: "month field (1 to 12, or JAN to DEC)",
    Field.DOW: "weekday field (0 to 7, or SUN to SAT)",
}
FULL_NAMES = re.compile(
    "(SUN|MON|TUES|WEDNES|THURS|FRI|SATUR)DAY|JANUARY|FEBRUARY|MARCH|APRIL|JUNE|JULY|AUGUST|OCTOBER|(SEPT|NOV|DEC)EMBER"
)
TERM = re.compile(r"(\*|(\d+|[A-Z]{3})(-(\d+|[A-Z]{3}))?)(/\d+)?", re.ASCII)  # cronsim would also take L, W and #


@dataclass(frozen=True)
class Rule:
    fields: tuple[str, ...]
    values: tuple[list[int], ...]

    @classmethod
    def read(cls, text: str) -> "Rule":
        """Raises ValueError, naming the field at fault."""
        fields = FULL_NAMES.sub(lambda name: name[0][:3], text.upper()).split()
        if len(fields) != len(FIELDS):
            raise ValueError("must have five fields: minute, hour, day, month and weekday")
        fields[-1] = re.sub("(?<!SUN)(?<!0)-SUN", "-7", fields[-1])  # SAT-SUN
        return cls(tuple(fields), tuple(map(_values, FIELDS, fields)))

    @property
    def needs_both_days(self) -> bool:
        return self.fields[2].startswith("*") or self.fields[4].startswith("*")

    def times(self, zone_name: str, after: datetime) -> Iterator[datetime]:
        """In UTC, until the next is beyond the horizon. A skipped wall time never comes; a repeated one comes once."""
        zone = ZoneInfo(zone_name)
        with suppress(CronSimError):  # it refuses a day that never comes, such as 30 February
            # Given a zone, cronsim would move skipped times and repeat others, as Debian's cron does.
            for wall in CronSim(" ".join(self.fields), after.astimezone(zone).replace(tzinfo=None, fold=0)):
                moment = wall.replace(tzinfo=zone, fold=0).astimezone(UTC)
                if moment - after > HORIZON:
                    return
                if moment > after and moment.astimezone(zone).replace(tzinfo=None) == wall:
                    yield (after := moment)


def _values(field: Field, text: str) -> list[int]:
    with suppress(CronSimError):
        if all(TERM.fullmatch(term) for term in text.split(",")):
            return sorted(value for value in field.parse(text) if isinstance(value, int))
    raise ValueError(f"cannot have {text} in its {FIELDS[field]}")


def next_time(cron: str, zone_name: str, after: datetime) -> datetime | None:
    return next(Rule.read(cron).times(zone_name, after), None)


@cache
def zones() -> dict[str, str]:
    """By their names in lower case. `localtime` is left out, since it would follow the host."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime", "Factory"})}
