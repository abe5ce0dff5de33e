"""When a rule is due, through `/api/schedules/preview`."""

from datetime import UTC, datetime, timedelta
from functools import cache
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import pytest
from django.utils import translation
from hypothesis import given, settings
from hypothesis import strategies as st

from governance.rules.cron import next_time
from stage.views.schedules import in_words

MINUTE = timedelta(minutes=1)
# Changes of an hour, half an hour, two hours and a whole day, at midnight and at other times.
ZONES = ["America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Havana", "Antarctica/Troll"]
CHANGING = [*((zone, 2027) for zone in (*ZONES, "America/Santiago", "Pacific/Chatham")), ("Pacific/Apia", 2011)]


def preview(court, **query):
    return court.request("GET", f"/api/schedules/preview?{urlencode(query)}", None, court.headers())


def test_rules_come_due_by_the_wall_clock_of_their_zone(court):
    for cron, zone, after, expected in [
        ("0 9 * * *", "Asia/Tokyo", "2027-05-01T00:00:00Z", ["05-02T00:00", "05-03T00:00"]),
        ("30 2 * * *", "Europe/Berlin", "2027-03-27T01:30:00Z", ["03-29T00:30", "03-30T00:30"]),
        ("30 2 * * *", "Europe/Berlin", "2027-10-30T12:00:00Z", ["10-31T00:30", "11-01T01:30"]),
        ("*/30 * * * *", "europe/berlin", "2027-10-31T02:10:00+02:00", ["10-31T00:30", "10-31T02:00"]),
        ("0 0 13 * FRI", "UTC", "2027-09-09T00:00:00Z", ["09-10T00:00", "09-13T00:00"]),
        ("0 0 */2 * fri", "UTC", "2027-09-09T00:00:00Z", ["09-17T00:00", "10-01T00:00"]),
        ("0 8 1 january,JUL *", "UTC", "2026-12-01T00:00:00Z", ["01-01T08:00", "07-01T08:00"]),
        ("0 0 * * Saturday-Sun", "UTC", "2027-01-04T00:00:00Z", ["01-09T00:00", "01-10T00:00"]),
        ("0 0 30 2 MON", "UTC", "2027-01-04T00:00:00Z", ["02-01T00:00", "02-08T00:00"]),
        ("50/5 0 1 1 *", "UTC", "2026-12-01T00:00:00Z", ["01-01T00:50", "01-01T00:55"]),
        ("0 0 30 2 *", "UTC", "2027-01-04T00:00:00Z", []),
    ]:
        answer = preview(court, cron=cron, time_zone=zone, after=after, count=2)
        assert answer == (200, {"times": [f"2027-{each}:00.000Z" for each in expected]}), cron


def test_a_malformed_rule_or_zone_is_refused_naming_the_field(court):
    for cron, cause in {
        "60 * * * *": "minute",
        "* 24 * * *": "hour",
        "* * 0 * *": "day field",
        "* * L * *": "day field",
        "* * * 13 *": "month",
        "* * * * 8": "weekday",
        "* * * * 1#2": "weekday",
        "5-1 * * * *": "minute",
        "*/0 * * * *": "minute",
        "1,,2 * * * *": "minute",
        "٣ * * * *": "minute",
        "* * * * * *": "five fields",
        "@daily": "five fields",
    }.items():
        status, reply = preview(court, cron=cron)
        assert (status, reply["message"].startswith("cron: "), cause in reply["message"]) == (400, True, True), cron
    for zone in ("Mars/Olympus", "../etc/passwd", "localtime", "+02:00"):
        assert preview(court, cron="* * * * *", time_zone=zone)[1]["message"].startswith("time_zone: ")


@cache
def changes(zone, year):
    hours = [datetime(year, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(365 * 24)]
    offsets = [hour.astimezone(ZoneInfo(zone)).utcoffset() for hour in hours]
    return [hours[at] for at in range(1, len(hours)) if offsets[at] != offsets[at - 1]]


@st.composite
def field(draw, least, most):
    """Its text, and the values that it stands for."""
    first = draw(st.integers(least, most))
    last, step = draw(st.integers(first, most)), draw(st.integers(1, most))
    forms = [
        ("*", range(least, most + 1)),
        (f"*/{step}", range(least, most + 1, step)),
        (f"{first},{last}", [first, last]),
        (f"{first}-{last}", range(first, last + 1)),
        (f"{first}-{last}/{step}", range(first, last + 1, step)),
        (f"{first}/{step}", range(first, most + 1, step)),
    ]
    return draw(st.sampled_from(forms))


@settings(max_examples=400)
@given(st.data(), st.sampled_from(CHANGING), st.integers(-4 * 3600, 2 * 3600), st.booleans())
def test_the_next_time_is_the_one_that_a_walk_through_every_minute_finds(data, place, seconds, daily):
    zone, after = ZoneInfo(place[0]), data.draw(st.sampled_from(changes(*place))) + timedelta(seconds=seconds)
    minute, hour = data.draw(field(0, 59)), data.draw(field(0, 4) | field(0, 23))
    hour = hour if "/" not in hour[0] and hour[0] != "*" else data.draw(field(0, 23))
    day, weekday = (("*", range(32)),) * 2 if daily else (data.draw(field(1, 31)), data.draw(field(0, 7)))
    together = all if day[0].startswith("*") or weekday[0].startswith("*") else any

    def is_due(moment):
        wall = moment.astimezone(zone)
        days = [wall.day in day[1], wall.isoweekday() % 7 in {each % 7 for each in weekday[1]}]
        return not wall.fold and wall.minute in minute[1] and wall.hour in hour[1] and together(days)

    walk = [after.replace(second=0) + MINUTE * number for number in range(1, 3000)]
    found = next_time(f"{minute[0]} {hour[0]} {day[0]} * {weekday[0]}", place[0], after)
    assert (found if found and found <= walk[-1] else None) == next(filter(is_due, walk), None)


@pytest.mark.parametrize(
    ("cron", "english", "chinese"),
    [
        ("0 9 * * MON-FRI", "At 09:00, on Monday to Friday", "每星期一至星期五，于 09:00"),
        ("*/10 * * * *", "Every 10 minutes, every day", "每天，每 10 分钟"),
        ("0 0 13 * 5", "At 00:00, on day 13 of the month, and also on Friday", "每月 13 日，以及每星期五，于 00:00"),
    ],
)
def test_a_rule_is_said_in_words(cron, english, chinese):
    assert in_words(cron) == english
    with translation.override("zh-hans"):
        assert in_words(cron) == chinese
