"""The rules of a team. Its real agents are in test_runtimes."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from governance.executors.team import Team
from governance.rules import teams
from governance.rules.claims import Claimed, Failed
from governance.rules.states import Outcome


@pytest.fixture
def team(court):
    court.use([sys.executable], runtime_type="claude")  # a runtime with tools, which is never launched here
    lead = court.assigned("Lead", team_run=True)
    return lead, [court.planned(f"Part {number}", parent_task_id=lead) for number in range(2)]


def launch(court, lead):
    return [execution.pk for execution in court.take(court.start(lead), free_slots=4)]


def test_a_team_that_cannot_run_is_refused_with_the_cause(court, team):
    lead, [first, _] = team

    def refused():
        return court.refusal("start", task_id=lead), court.ask("start", task_id=lead)["message"]

    extra = [court.planned(parent_task_id=lead) for _ in range(2)]
    code, message = refused()
    assert (code, "5 members, and KINGDOM_CONCURRENCY allows 4" in message) == ("RUN_TOO_LARGE", True)
    court.do("task.archive", task_id=extra[0])
    court.do("task.update", task_id=first, permission="danger-full-access")
    assert refused()[0] == "PERMISSION_ABOVE_LEAD"
    court.do("task.update", task_id=first, permission=None)
    court.use(["true"], runtime_type="command")
    assert "team's tools" in refused()[1]


def test_a_team_launches_all_at_once_and_nothing_overtakes_it(court, team):
    lead_run, later = court.start(team[0]), court.start(court.assigned())
    assert [court.take(each, free_slots=2) for each in (lead_run, later)] == [[], []]
    assert len(court.take(lead_run, free_slots=3)) == 3


def test_the_leads_claim_covers_who_did_not_report_and_one_verdict_judges_all(court, team):
    lead, [reported, silent] = team
    lead_run, first_run, _ = launch(court, lead)
    court.report(first_run, Claimed(Outcome.BLOCKED, "I lack a key"))
    court.report(lead_run, Claimed(Outcome.COMPLETED, "All of it"))
    claims = [court.task(each)["latestClaim"] for each in (reported, silent)]
    assert [(claim["summary"], claim["byLead"]) for claim in claims] == [("I lack a key", False), ("All of it", True)]
    assert court.refusal("review", task_id=silent, decision="ACCEPT") == "ILLEGAL_TASK_STATE"
    assert court.refusal("review", task_id=lead, decision="ACCEPT") == "REASON_REQUIRED"
    court.do("review", task_id=lead, decision="REWORK", reason="Here is the key")
    lead_run, *others = launch(court, lead)
    court.report(lead_run)
    court.do("review", task_id=lead, decision="ACCEPT")
    assert (len(others), {court.task(each)["status"] for each in (lead, reported, silent)}) == (2, {"DONE"})


def test_teammates_that_have_not_reported_fail_or_stop_with_their_lead(court, team):
    lead, teammates = team
    court.do("execution.abort", execution_id=launch(court, lead)[0])
    assert {court.task(each)["latestExecution"]["state"] for each in teammates} == {"ABORTED"}
    court.report(launch(court, lead)[0], Failed("It crashed."))
    assert {court.task(each)["status"] for each in teammates} == {"FAILED"}
    assert court.task(lead)["runGroup"]["state"] == "failed"


@given(st.lists(st.tuples(st.sampled_from(["a", "b"]), st.sampled_from(["修门", "挖井", "Fix it!"])), max_size=20))
def test_names_never_collide(members):
    assert len(set(teams.names(members, "0123456789"))) == len(members)


def test_a_message_to_nobody_or_past_the_limits_is_refused_to_its_sender():
    recorded = []
    team = Team({"chief": "Lead", "one": "First", "two": "Second"}, lambda *message: recorded.append(message))
    _, send, wait = (tool.call for tool in team.tools("one"))
    team.ended("two", "has ended.")
    for to, text in [("nobody", "x"), ("one", "x"), ("two", "x"), ("lead", " "), ("lead", "x" * 8001), ("all", 1)]:
        with pytest.raises(ValueError, match=r"must|Not sent"):
            send({"to": to, "text": text})
    assert (recorded, wait({"seconds": 0}).split("\n")[0]) == ([], "two has ended.")
