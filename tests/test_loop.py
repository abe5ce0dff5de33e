import pytest

from governance.rules.claims import Interrupted
from tests.support import workers


def test_an_accepted_claim_makes_the_task_done(court):
    task_id = court.in_review()
    reply = court.do("review", task_id=task_id, decision=" accept ")
    assert reply["task"]["status"] == "DONE"
    assert [event["type"] for event in reply["emittedEvents"]] == ["TASK_ACCEPTED"]
    assert court.refusal("start", task_id=task_id) == "ILLEGAL_TASK_STATE"


@pytest.mark.parametrize("outcome", ["COMPLETED", "FAILED", "BLOCKED"])
def test_a_claim_leads_to_review_whatever_it_says(court, outcome):
    court.use(workers.shell(outcome=outcome, artifacts=["a.txt"], risks=["untested"]))
    task = court.attempt(court.assigned())
    assert (task["status"], task["latestExecution"]["state"]) == ("REVIEW", "COMPLETED")
    assert (task["latestClaim"]["claimedOutcome"], task["latestClaim"]["risks"]) == (outcome, ["untested"])


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo broken >&2; exit 3", "status 3. broken"),
        (f"{workers.claim_line()}; exit 1", "status 1"),
        ("true", "without a claim"),
        ("echo All done!", "not JSON"),
        (f"{workers.claim_line()}; echo bye", "not JSON"),
        (workers.claim_line(outcome="DONE"), "outcome must be"),
        (workers.claim_line(outcome=["COMPLETED"]), "outcome must be"),
        (workers.claim_line(summary=" "), "summary must not be blank"),
        (workers.claim_line(summary="a\0b"), "NUL"),
        (workers.claim_line(risks="none"), "risks must be a list"),
        ("echo '[1]'", "JSON object"),
        (r"printf '\377\0' >&2; exit 1", "status 1"),
    ],
)
def test_without_a_valid_claim_the_task_fails_and_none_is_stored(court, script, cause):
    court.use(workers.bare(script))
    task = court.attempt(court.assigned())
    assert (task["status"], task["latestExecution"]["state"], task["latestClaim"]) == ("FAILED", "FAILED", None)
    assert cause in task["latestExecution"]["detail"]


def test_a_claim_saved_with_a_bom_and_crlf_reads_the_same(court):
    court.use(workers.bare(r"""printf '\357\273\277{"outcome": "COMPLETED", "summary": "好"}\r\n\r\n'"""))
    assert court.attempt(court.assigned())["resultSummary"] == "好"


def test_a_worker_that_never_reads_a_long_prompt_still_claims(court):
    assert court.attempt(court.assigned(description="字" * 100_000))["status"] == "REVIEW"


def test_the_rework_reason_and_history_survive_thousands_of_events(court):
    from governance.actions import planning
    from governance.actions.entry import entering
    from governance.rules.callers import COMMAND_LINE

    task_id = court.in_review(description="The hinge squeaks", acceptance_criteria="It is silent")
    court.do("review", task_id=task_id, decision="REWORK", reason="Oil the lower hinge too")
    with entering(COMMAND_LINE) as entry:
        for number in range(3000):
            planning.plan.within(entry, title=f"Other work {number}")
    court.use(
        ["python", "-c", "import json,sys; print(json.dumps(dict(outcome='COMPLETED', summary=sys.stdin.read())))"]
    )

    prompt = court.attempt(task_id)["resultSummary"]

    for part in ("Mend the gate", "The hinge squeaks", "It is silent", "claimed\n\ndone", "Oil the lower hinge too"):
        assert part in prompt
    detail = court.detail(task_id)
    assert [(review["reviewedAttemptNo"], review["reason"]) for review in detail["reviews"]] == [
        (1, "Oil the lower hinge too")
    ]
    assert detail["relatedEvents"][0]["type"] == "TASK_PLANNED"


def test_a_late_result_after_an_abort_changes_nothing(court):
    task_id = court.assigned()
    first = court.taken(task_id)
    court.do("execution.abort", execution_id=first)
    court.taken(task_id)
    before = court.detail(task_id)

    court.report(first)

    assert court.detail(task_id) == before
    assert [run["state"] for run in before["executions"]] == ["ABORTED", "RUNNING"]


def test_an_interrupted_attempt_keeps_its_number(court):
    task_id = court.assigned()
    court.report(court.taken(task_id), Interrupted("test", "cut short"))
    assert (court.task(task_id)["status"], court.task(task_id)["attemptCount"]) == ("RUNNING", 0)
    assert court.attempt(task_id)["latestClaim"]["attemptNo"] == 2


def test_a_verdict_on_an_earlier_attempt_is_stale(court):
    task_id = court.in_review()
    assert court.refusal("review", task_id=task_id, decision="REWORK") == "REASON_REQUIRED"
    court.do("review", task_id=task_id, decision="REWORK", reason="again")
    court.attempt(task_id)
    assert court.refusal("review", task_id=task_id, decision="ACCEPT", attempt_no=1) == "STALE_REVIEW"
    court.do("review", task_id=task_id, decision="ACCEPT", attempt_no=2)


def test_a_queued_execution_pauses_at_once_and_is_not_taken(court):
    task_id = court.assigned()
    execution_id = court.start(task_id)
    assert court.do("execution.pause", execution_id=execution_id)["execution"]["state"] == "PAUSED"
    court.runner.run(execution_id)
    assert court.do("execution.resume", execution_id=execution_id)["execution"]["state"] == "STARTING"
    court.runner.run(execution_id)
    assert court.task(task_id)["status"] == "REVIEW"


def test_a_missing_program_refuses_the_start(court):
    court.use(["no-such-agent"])
    assert court.refusal("start", task_id=court.assigned()) == "EXECUTOR_UNAVAILABLE"


def test_only_a_task_at_rest_can_be_reassigned_or_abandoned(court):
    task_id = court.assigned()
    other = court.seat("WORKER", command=workers.shell(summary="by the other"))
    execution_id = court.taken(task_id)
    assert court.refusal("task.reassign", task_id=task_id, worker_binding_id=other) == "ILLEGAL_EXECUTION_STATE"
    assert court.refusal("task.abandon", task_id=task_id) == "ILLEGAL_EXECUTION_STATE"
    court.do("execution.abort", execution_id=execution_id)

    assert court.do("task.reassign", task_id=task_id, worker_binding_id=other)["task"]["allowedActions"] == ["start"]
    assert court.attempt(task_id)["resultSummary"] == "by the other"
    court.do("review", task_id=task_id, decision="REWORK", reason="no")
    assert court.do("task.abandon", task_id=task_id)["task"]["status"] == "FAILED"


def test_running_again_makes_a_linked_copy_and_leaves_the_original(court):
    task_id = court.in_review(acceptance_criteria="It shuts")
    assert court.refusal("task.rerun", task_id=task_id) == "ILLEGAL_TASK_STATE"
    court.do("review", task_id=task_id, decision="FAIL", reason="no")
    copy = court.do("task.rerun", task_id=task_id)["task"]
    assert (copy["rerunOfTaskId"], copy["status"], copy["acceptanceCriteria"]) == (task_id, "ASSIGNED", "It shuts")
    assert court.task(task_id)["status"] == "FAILED"
