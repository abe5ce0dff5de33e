"""The page of every schedule, and a rule in words and times."""

from collections.abc import Callable
from itertools import groupby, pairwise
from zoneinfo import ZoneInfo

from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone
from django.utils.dates import MONTHS, WEEKDAYS
from django.utils.translation import gettext as _

from governance.models import Occurrence, Task
from governance.rules.cron import Rule, zones
from governance.rules.errors import Refusal
from stage.contract import queries, reads
from stage.views.frame import Context, number, page

LISTED, RECENT, OCCURRENCES = 20, 4, 50
PRESETS = ("0 9 * * *", "0 9 * * MON-FRI", "0 9 * * MON", "0 3 1 * *", "0 * * * *", "*/10 * * * *")
_query = queries.PreviewQuery()


def _listed(values: list[int], name: Callable[[int], object] = str) -> str:
    parts = []
    for _offset, pairs in groupby(enumerate(values), lambda pair: pair[1] - pair[0]):
        run = [str(name(value)) for _at, value in pairs]
        parts += [_("%(first)s to %(last)s") % {"first": run[0], "last": run[-1]}] if len(run) > 2 else run
    return _(", ").join(parts)


def _clock(minutes: list[int], hours: list[int]) -> str:
    if len(minutes) * len(hours) <= 6:
        return _("At %s") % _(", ").join(f"{hour:02}:{minute:02}" for hour in hours for minute in minutes)
    steps = {later - earlier for earlier, later in pairwise([*minutes, 60])}
    if len(minutes) == 60:
        words = _("Every minute")
    elif minutes == [0]:
        words = _("On the hour")
    elif minutes[0] == 0 and len(steps) == 1:
        words = _("Every %s minutes") % steps.pop()
    else:
        words = _("At %s minutes past the hour") % _listed(minutes)
    return words if len(hours) == 24 else _("%(when)s, in hours %(hours)s") % {"when": words, "hours": _listed(hours)}


def in_words(cron: str) -> str:
    try:
        rule = Rule.read(cron)
    except ValueError:  # an import keeps a malformed rule
        return cron
    minutes, hours, days, months, weekdays = rule.values
    weekdays = sorted({(day - 1) % 7 for day in weekdays})
    on = {"days": _listed(days), "weekdays": _listed(weekdays, WEEKDAYS.get)}
    restricted = len(days) < 31, len(weekdays) < 7
    if not (any(restricted) if rule.needs_both_days else all(restricted)):
        day = _("every day")
    elif not rule.needs_both_days:
        day = _("on day %(days)s of the month, and also on %(weekdays)s") % on
    elif all(restricted):
        day = _("on day %(days)s of the month, if that is a %(weekdays)s") % on
    else:
        day = (_("on day %(days)s of the month") if restricted[0] else _("on %(weekdays)s")) % on
    within = [_("in %s") % _listed(months, MONTHS.get)] if len(months) < 12 else []
    return _("%(first)s, %(then)s") % {"first": _clock(minutes, hours), "then": _(", ").join([day, *within])}


def _preview(cron: str, time_zone: str) -> Context:
    try:
        fields = _query.read({"cron": cron, "time_zone": time_zone})
    except Refusal as refusal:
        return {"refusal": refusal}
    zone = fields["time_zone"] or settings.TIME_ZONE
    return {"cron": fields["cron"], "zone": ZoneInfo(zone), "times": reads.schedule_preview(**fields)}


@page("schedule/preview.html", part=True)
def preview(request: HttpRequest) -> Context:
    return _preview(request.GET.get("cron", ""), request.GET.get("time_zone", ""))


@page("schedule/form.html")
def edit(request: HttpRequest, task_id: str) -> Context:
    task, before = Task.objects.require(task_id), number(request, "before")
    here = timezone.get_current_timezone_name()
    rule = task.schedule or {"cron": PRESETS[0], "time_zone": here, "enabled": True}
    history = Occurrence.objects.of(task)
    rows = list((history.filter(event__lt=before) if before else history)[: OCCURRENCES + 1])
    return {
        "section": "schedules",
        "task": task,
        "rule": rule,
        "presets": PRESETS,
        "zones": zones().values(),
        "preview": _preview(rule["cron"], rule["time_zone"]),
        "occurrences": rows[:OCCURRENCES],
        "older": rows[OCCURRENCES - 1].event_id if rows[OCCURRENCES:] else None,
    }


@page("schedule/list.html")
def every_schedule(request: HttpRequest) -> Context:
    found = Task.objects.filter(schedule__isnull=False, archived_at=None, created_seq__gt=number(request, "after"))
    templates = list(
        found.order_by("created_seq").only("title", "schedule", "next_run_at", "created_seq")[: LISTED + 1]
    )
    return {
        "section": "schedules",
        "rows": [(each, Occurrence.objects.of(each)[:RECENT]) for each in templates[:LISTED]],
        "after": templates[LISTED - 1].created_seq if templates[LISTED:] else None,
    }
