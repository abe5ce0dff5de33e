"""One suite for every agent runtime: the real programs, confined, against a scripted model."""

import json

import pytest

from tests.conftest import new_server
from tests.support import runtimes, workers
from tests.support.machine import eventually, processes_with
from tests.support.model import MockModel
from tests.support.repos import git, make_repo

pytestmark = pytest.mark.anywhere
SLOW_ONES = pytest.mark.thorough("opencode", "acp")  # Gemini CLI goes through the same protocol

GOODBYE = {"text": "That is all."}


def claim(outcome="COMPLETED", summary="done"):
    return {"tool": "submit_claim", "args": {"outcome": outcome, "summary": summary}}


@pytest.fixture(
    scope="module", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in runtimes.NAMES]
)
def kingdom(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with MockModel([]) as model:
        env, seat = getattr(runtimes, request.param)(folder / "home", model.url)
        (folder / "home").mkdir(exist_ok=True)
        server = new_server(folder / "kingdom", {"HOME": str(folder / "home")} | env, founded=True)
        server.repo, server.model, server.runtime = make_repo(folder / "project"), model, request.param
        server.seat_settings = seat | {"runtime_type": request.param}
        try:
            yield server.boot().furnish(path=server.repo)
        finally:
            server.stop()
    assert "Traceback" not in server.log.read_text(), server.log.read_text()


@pytest.fixture
def assigned(kingdom):
    """Scripts the model, and plans a task for a new seat of the runtime."""

    def assigned(*script, **fields):
        kingdom.model.script, kingdom.model.requests = [*script], []
        kingdom.worker = kingdom.seat("WORKER", **kingdom.seat_settings)
        return kingdom.assigned(worker=kingdom.worker, **fields)

    return assigned


def ended(task):
    return task["status"], task["latestExecution"]["state"]


def asked(kingdom):
    return json.dumps([request["body"] for request in kingdom.model.requests if request.get("tools")])


def test_a_claim_then_a_rework_in_a_fresh_session(kingdom, assigned):
    work = {"shell": f"echo first > work.txt; echo saw-$((6*7)) {runtimes.KEY[:5]}{runtimes.KEY[5:]}"}
    task = kingdom.attempt(task_id := assigned(work, claim(), GOODBYE))
    assert ended(task) == ("REVIEW", "COMPLETED"), task["latestExecution"]["detail"]
    usage = task["latestExecution"]["usage"]
    assert (usage["turns"], 360 <= usage["totalTokens"] <= 480) == (1, True)  # three calls, and perhaps a title
    said = kingdom.transcript(task_id)
    for kind, text in [
        ("prompt", "Mend the gate"),
        ("tool", "work.txt"),
        ("result", "saw-42 [secret]"),
        ("message", "That is all"),
    ]:
        assert any(text in entry for entry_kind, entry in said if entry_kind == kind), (kind, said)

    kingdom.do("review", task_id=task_id, decision="REWORK", reason="Oil the hinge too")
    kingdom.model.script, kingdom.model.requests = [{"shell": "echo second >> work.txt"}, claim("BLOCKED"), GOODBYE], []
    task = kingdom.attempt(task_id)
    assert task["latestClaim"]["claimedOutcome"] == "BLOCKED"
    assert git(kingdom.repo, "show", f"{task['branch']}:work.txt") == "first\nsecond"
    assert git(kingdom.repo, "ls-tree", "--name-only", task["branch"]).split() == ["README.md", "work.txt"]
    assert ("Oil the hinge too" in asked(kingdom), "saw-42" in asked(kingdom)) == (True, False)


@SLOW_ONES
def test_a_session_is_reused_when_asked(kingdom, assigned):
    task_id = assigned({"shell": "echo saw-$((6*7))"}, claim(), GOODBYE, reuse_session=True)
    first = kingdom.attempt(task_id)["latestExecution"]
    kingdom.do("review", task_id=task_id, decision="REWORK", reason="Once more")
    kingdom.model.script, kingdom.model.requests = [claim(), GOODBYE, claim(), GOODBYE], []
    second = kingdom.attempt(task_id)["latestExecution"]
    assert second["state"] == "COMPLETED", second["detail"]
    assert ("saw-42" in asked(kingdom)) == (kingdom.runtime != "dsh")
    assert second["sessionId"] == first["sessionId"]
    assert 240 <= second["usage"]["totalTokens"] <= (360 if kingdom.runtime == "dsh" else 240)
    assert second["usage"]["costUsd"] == pytest.approx(first["usage"]["costUsd"] * 2 / 3)


@SLOW_ONES
def test_a_goal_run_prompts_again_until_there_is_a_claim(kingdom, assigned):
    def only_when_reminded(request):
        return claim() if "without a claim" in request else GOODBYE

    task = kingdom.attempt(assigned(only_when_reminded, GOODBYE))
    expected = ("FAILED", 1) if kingdom.runtime == "dsh" else ("REVIEW", 2)
    assert (task["status"], task["latestExecution"]["usage"]["turns"]) == expected


@SLOW_ONES
def test_prose_is_no_claim(kingdom, assigned):
    task = kingdom.attempt(assigned({"text": '{"outcome": "COMPLETED", "summary": "done"}'}, limits={"turns": 2}))
    assert (*ended(task), task["latestClaim"]) == ("FAILED", "FAILED", None)
    assert "without a claim" in task["latestExecution"]["detail"]


@SLOW_ONES
def test_a_malformed_claim_is_no_claim(kingdom, assigned):
    task = kingdom.attempt(assigned(claim(summary="  "), GOODBYE, goal_run=False))
    assert (*ended(task), task["latestClaim"]) == ("FAILED", "FAILED", None)
    assert "summary must not be blank" in task["latestExecution"]["detail"]


@pytest.mark.parametrize("status", [401, 429])
@SLOW_ONES
def test_a_refusing_provider_interrupts_and_holds_the_worker(kingdom, assigned, status):
    task = kingdom.attempt(task_id := assigned({"status": status, "headers": {"retry-after-ms": 10}}))
    assert ended(task) == ("RUNNING", "ABORTED"), task["latestExecution"]["detail"]
    assert "refused service" in kingdom.detail(task_id)["assignedBinding"]["hold"]["reason"]


@SLOW_ONES
def test_a_spent_token_limit_stops_it_in_mid_turn(kingdom, assigned):
    steps = [{"shell": f"sleep 0.3; echo step {number}"} for number in range(30)]
    task = kingdom.attempt(assigned(*steps, claim(), GOODBYE, limits={"tokens": 300}))
    assert ended(task) == ("RUNNING", "ABORTED")
    assert "limit of 300 tokens" in task["latestExecution"]["detail"]
    assert 300 <= task["latestExecution"]["usage"]["totalTokens"] < 1200


@pytest.mark.xdist_group("claude")
@pytest.mark.parametrize("kingdom", ["claude"], indirect=True)
def test_a_spent_money_limit_stops_an_agent_that_reports_cost(kingdom, assigned):
    def idle_then_busy(request):
        return {"shell": "true"} if "without a claim" in request else GOODBYE

    run = kingdom.attempt(assigned(idle_then_busy, limits={"cost_usd": 0.004}))["latestExecution"]
    assert (run["state"], "US dollars" in run["detail"]) == ("ABORTED", True)
    assert 0.004 <= run["usage"]["costUsd"] < 0.0049


@pytest.fixture
def busy(kingdom, assigned, word):
    """A task whose agent is inside a long command, and has left a detached process."""
    task_id = assigned({"shell": f"{workers.lingering(word)}; sleep 50"}, GOODBYE)
    kingdom.start(task_id)
    [grandchild, *_] = eventually(lambda: processes_with(word), 60)
    return task_id, kingdom.task(task_id)["latestExecution"]["executionId"], grandchild


def test_it_pauses_resumes_and_aborts_with_all_its_processes(kingdom, busy, word):
    task_id, execution_id, grandchild = busy
    kingdom.do("execution.pause", execution_id=execution_id)
    kingdom.await_state(task_id, "PAUSED")
    assert grandchild.status() == "stopped"
    kingdom.do("execution.resume", execution_id=execution_id)
    eventually(lambda: grandchild.status() != "stopped")
    kingdom.do("execution.abort", execution_id=execution_id)
    eventually(lambda: not processes_with(word))
    assert ended(kingdom.task(task_id)) == ("RUNNING", "ABORTED")


def test_a_crash_fails_the_task_and_leaves_no_process(kingdom, busy, word):
    task_id, _, grandchild = busy
    sandbox = next(parent for parent in grandchild.parents() if parent.name() == "bwrap")
    min(sandbox.children(), key=lambda child: child.create_time()).kill()
    assert kingdom.await_state(task_id, "FAILED")["detail"]
    assert (kingdom.task(task_id)["status"], processes_with(word)) == ("FAILED", [])


def test_a_pinned_model_is_the_one_that_is_called(kingdom, assigned):
    model = {"opencode": "mock/pinned", "gemini": "gemini-2.5-flash-lite"}.get(kingdom.runtime, "pinned")
    task = kingdom.attempt(assigned(claim(), GOODBYE, model=model))
    called = [f"{each['path']} {each['body'].get('model')}" for each in kingdom.model.requests if each.get("tools")]
    if kingdom.runtime == "acp":  # this agent offers no choice of model over the protocol
        assert (ended(task), called) == (("RUNNING", "ABORTED"), [])
    else:
        assert task["status"] == "REVIEW"
        assert {model.removeprefix("mock/") in call for call in called} == {True}


@SLOW_ONES
def test_a_team_with_chinese_titles_exchanges_messages_and_a_silent_teammate_holds_nothing_open(
    kingdom, assigned, word
):
    def send(to, text):
        return {"tool": "team_send", "args": {"to": to, "text": text}}

    def play(request):
        """Each waits until it has read what the others wrote. No message's text is in any prompt."""
        wait = {"tool": "team_wait", "args": {"seconds": 20}}
        if "Your claim is handed in" in request:
            return GOODBYE
        if "You are its Lead" in request:
            if "Others still at work" not in request and "Sent." not in request:
                return send("all", "begin-now")
            if "gate-is-mended" in request and "claims COMPLETED" in request and processes_with(word):
                return claim(summary="All of it")
            return {"tool": "team_wait", "args": {"seconds": 1}} if "gate-is-mended" in request else wait
        if "SAY-NOTHING" in request:
            return {"shell": f"{workers.lingering(word)}; sleep 600"}
        if "begin-now" not in request:
            return wait
        if "gate.txt" not in request:
            return {"shell": "echo mended > gate.txt"}
        return claim(summary="My part") if "gate-is-mended" in request else send("lead", "gate-is-mended")

    lead = assigned(play, title="修缮城堡", team_run=True)
    speaker = kingdom.planned("修理城门", parent_task_id=lead)
    silent = kingdom.planned("修理城墙", parent_task_id=lead, prompt="SAY-NOTHING")
    task = kingdom.attempt(lead)

    assert (task["status"], task["runGroup"]["state"]) == ("REVIEW", "completed"), task["latestExecution"]
    names = [kingdom.task(each)["latestExecution"]["teamName"] for each in (lead, speaker, silent)]
    said = kingdom.get(f"/api/executions/{task['latestExecution']['executionId']}/messages")["results"]
    assert [(each["from"], each["to"], each["text"]) for each in said] == [
        (names[0], None, "begin-now"),
        (names[1], names[0], "gate-is-mended"),
    ]
    assert [kingdom.task(each)["resultSummary"] for each in (speaker, silent)] == ["My part", "All of it"]
    assert (len(set(names)), processes_with(word)) == (3, [])
    assert git(kingdom.repo, "show", f"{task['branch']}:gate.txt") == "mended"
    assert "gate-is-mended" in kingdom.signed_in_page(f"/tasks/{lead}")
