"""The snapshot, the stage, the list and the log."""

import random
import re
from datetime import datetime, timedelta
from urllib.parse import urlencode

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from governance.actions import reports
from governance.rules.claims import Failed
from stage.contract.attention import attention
from stage.contract.throughput import throughput


@pytest.fixture
def clock():
    with time_machine.travel(timezone.now().replace(microsecond=0), tick=False) as clock:
        yield clock


def stage(court):
    return [(actor["state"], actor["activity"]) for actor in court.get("/api/snapshot")["stage"]]


def test_an_unbound_role_is_absent_and_further_seats_follow_the_four(bare_court):
    first, second = bare_court.seat("WORKER"), bare_court.seat("WORKER")
    actors = bare_court.get("/api/snapshot")["stage"]
    assert [actor["role"] for actor in actors] == ["OWNER", "CHANCELLOR", "SUPERVISOR", "WORKER", "WORKER"]
    assert [actor["state"] for actor in actors] == ["idle", "absent", "absent", "idle", "idle"]
    assert [actor["bindingId"] for actor in actors[3:]] == [first, second]


def test_a_gesture_lasts_three_and_a_half_seconds(court, clock):
    court.planned()
    clock.shift(timedelta(milliseconds=3499))
    chancellor = court.get("/api/snapshot")["stage"][1]
    assert (chancellor["state"], chancellor["transient"], chancellor["remainingMs"]) == ("planning", True, 1)
    clock.shift(timedelta(milliseconds=1))
    assert stage(court)[1] == ("idle", None)


def test_a_worker_works_only_while_it_has_a_live_execution(court, clock):
    task_id = court.assigned()
    execution_id = court.taken(task_id)
    court.do("execution.pause", execution_id=execution_id)
    assert stage(court)[3] == ("working", "execute")
    reports.stopped(execution_id, court.runner.id)
    assert stage(court)[3] == ("sleeping", None)
    court.report(execution_id)
    clock.shift(4)
    assert stage(court)[2:] == [("reviewing", "review"), ("idle", None)]
    court.do("review", task_id=task_id, decision="REWORK", reason="again")
    assert stage(court)[2:] == [("reviewing", "rework"), ("waiting", None)]


def test_each_worker_shows_its_own_fortune(court, clock):
    other = court.seat("WORKER", command=["true"])
    court.do("review", task_id=court.in_review(worker=court.worker), decision="ACCEPT")
    court.report(court.taken(court.assigned(worker=other)), Failed("crashed"))
    assert stage(court)[3:] == [("celebrating", None), ("confused", None)]


def test_the_snapshot_and_the_list_show_a_heartbeat_although_no_event_does(court, clock):
    execution_id = court.taken(court.assigned())
    before = court.get("/api/snapshot")
    assert court.get("/api/tasks")["results"] == before["tasks"]
    clock.shift(5)
    reports.beat(court.runner.id, [execution_id])
    after = court.get("/api/snapshot")
    assert after["revision"] == before["revision"]
    assert after["tasks"][0]["latestExecution"] == after["liveExecutions"][0] != before["liveExecutions"][0]
    assert court.get("/api/tasks")["results"] == after["tasks"]


def test_the_list_pages_through_every_match_once(court):
    south = court.territory("South")
    wanted = [court.assigned(f"Mend gate {number} 100%", territory_id=south) for number in range(5)]
    court.planned("Mend gate 100%", territory_id=south)
    court.assigned("Mend gate 1000", territory_id=south)
    court.assigned("Mend gate 100%", territory_id=court.territory_id)
    found, path = [], f"/api/tasks?status=assigned&territory_id={south}&q=GATE+100%25&limit=2"
    while path:
        page = court.get(path)
        found += [task["taskId"] for task in page["results"]]
        path = page["next"]
    assert found == wanted


def test_the_compact_list_says_what_the_whole_one_does(court):
    parent = court.in_review()
    court.planned("Hang it", parent_task_id=parent, backlog=True)
    court.start(court.assigned())
    whole, compact = (court.get(f"/api/tasks?order=newest&view={view}")["results"] for view in ("whole", "compact"))
    assert [(task.pop("executionState"), task.pop("verdict"), task.pop("landingState")) for task in compact] == [
        ("STARTING", None, None),
        (None, None, None),
        ("COMPLETED", "unverified", None),
    ]
    assert compact == [{key: task[key] for key in compact[0]} for task in whole]


def test_each_verdict_counts_once_on_its_day_in_the_readers_zone(court, clock):
    def judge(at, decision):
        clock.move_to(datetime.fromisoformat(at))
        court.report(court.taken(task_id := court.assigned()))
        court.do("review", task_id=task_id, decision=decision, reason="So")

    def days(zone):
        with timezone.override(zone):
            return {f"{day:%m-%d} {kind}": n for day, each in throughput().items() for kind, n in each.items() if n}

    judge("2027-02-01T12:00Z", "ACCEPT")
    judge("2027-03-13T18:29Z", "ACCEPT")
    assert days("UTC") == {"03-13 ACCEPT": 1}
    judge("2027-03-13T18:30Z", "ACCEPT")
    judge("2027-03-15T04:30Z", "FAIL")
    assert days("Asia/Kolkata") == {"03-13 ACCEPT": 1, "03-14 ACCEPT": 1, "03-15 FAIL": 1}
    assert days("America/New_York") == {"03-13 ACCEPT": 2, "03-15 FAIL": 1}  # the 14th has 23 hours there


def test_a_search_finds_what_reading_every_task_would_after_any_edits(court):
    rng, texts = random.Random(3), {}

    def word():
        return "".join(rng.choices('abC"%_*(-门', k=rng.randint(1, 6)))

    for _ in range(60):
        fields = {"title": f"{word()} {word()}", "description": word(), "tags": [word()]}
        if texts and rng.random() < 0.4:
            court.do("task.update", task_id=(task_id := rng.choice([*texts])), **fields)
        else:
            task_id = court.planned(**fields)
        texts[task_id] = " ".join([fields["title"], fields["description"], *fields["tags"]]).lower()
    for _ in range(80):
        words = rng.choice([*texts.values(), word()]).upper()[rng.randrange(3) :][: rng.randint(1, 9)].split()
        found = court.get(f"/api/tasks?{urlencode({'q': ' '.join(words)})}")["results"]
        wanted = [task_id for task_id, text in texts.items() if all(each.lower() in text for each in words)]
        assert [task["taskId"] for task in found] == wanted, words


@pytest.mark.anywhere
def test_counting_what_waits_takes_no_more_steps_as_claims_pile_up(court):
    def steps_with_more_claims(count):
        for _ in range(count):
            court.report(court.taken(court.assigned()))
        taken = []
        connection.connection.set_progress_handler(lambda: taken.append(1), 1)
        total = attention().total
        connection.connection.set_progress_handler(None, 1)
        return total, len(taken)

    (_, few), (total, many) = steps_with_more_claims(2), steps_with_more_claims(20)
    assert (total, many <= few + 20) == (22, True)


@pytest.mark.anywhere
def test_no_list_of_the_admin_sorts_a_whole_table(court):
    court.do("review", task_id=court.in_review(), decision="ACCEPT")
    browser = court.signed_in()
    for name in ("task", "execution", "claim", "evidence", "review", "event", "rungroup", "occurrence"):
        with CaptureQueriesContext(connection) as queries:
            browser.get(f"/admin/governance/{name}/")
        for query in [each["sql"] for each in queries if f'FROM "governance_{name}"' in each["sql"]]:
            plan = str(connection.connection.execute(f"EXPLAIN QUERY PLAN {query}").fetchall())
            assert not re.search("TEMP B-TREE FOR (ORDER BY|DISTINCT)", plan), query


def test_events_come_in_order_from_where_the_caller_stopped(court):
    revision = court.revision()
    court.assigned()
    page = court.get(f"/api/events?since={revision}&limit=99999")
    assert [(event["seq"] - revision, event["type"]) for event in page["events"]] == [
        (1, "TASK_PLANNED"),
        (2, "TASK_ASSIGNED"),
    ]


def test_no_view_makes_more_queries_as_tasks_grow(court):
    def grow():
        for decision in ("ACCEPT", "REWORK", None):
            court.report(court.taken(task_id := court.assigned()))
            if decision:
                court.do("review", task_id=task_id, decision=decision, reason="so")
        court.taken(court.assigned())
        return task_id

    def counts():
        for path in paths:
            with CaptureQueriesContext(connection) as queries:
                assert browser.get(path).status_code == 200
            yield path, len(queries)

    browser = court.signed_in()
    paths = [
        "/",
        "/?q=gate",
        "/log",
        "/insights",
        f"/tasks/{grow()}",
        "/api/snapshot",
        "/api/tasks",
        f"/api/tasks/{grow()}",
        "/api/events",
    ]
    paths += [f"/admin/governance/{name}/" for name in ("task", "execution", "claim", "review", "event")]
    dict(counts())
    grow()
    few = dict(counts())
    for _ in range(6):
        grow()
    assert dict(counts()) == few
