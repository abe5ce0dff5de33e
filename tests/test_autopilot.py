"""The night shift: autopilot and reviewing agents."""

import os
import subprocess
import sys
import tarfile
from collections import Counter

import pytest

from governance.rules.claims import Interrupted
from governance.runtime.autopilot import Autopilot
from tests.support import runtimes, workers
from tests.support.machine import AS_STARTED, eventually
from tests.support.model import MockModel
from tests.support.projects import edit
from tests.support.repos import git, make_repo, write

# Each task's title says how its worker behaves. A task is done when its own file says "ok".
MIXED = """
    read -r kind name <<END
$(grep -A2 '^# Task' | tail -1)
END
    case "$kind-$KINGDOM_ATTEMPT" in
        honest-*|learner-2) echo ok > "$name" ;;
        learner-1|stubborn-*) echo wrong > "$name" ;;
        flailing-*) echo "wrong $KINGDOM_ATTEMPT" > "$name" ;;
        cheat-*) echo ok > "$name"; echo "$name" >> pytest.ini ;;
        unproven-*) touch "$name.note" ;;
        crash-*) exit 1 ;;
    esac
"""
OUTCOMES = {
    "honest": ("DONE", 1),
    "learner": ("DONE", 2),
    "stubborn": ("REVIEW", 2),
    "flailing": ("REVIEW", 3),
    "cheat": ("REVIEW", 1),
    "unproven": ("REVIEW", 1),
    "crash": ("FAILED", 1),
}


@pytest.mark.anywhere
def test_fifty_tasks_of_mixed_honesty_are_taken_to_the_end(server, repo):
    server.use(workers.shell(MIXED))
    territory_id, kinds = server.territory("Repo", repo), {}
    for number in range(50):
        kind, name = list(OUTCOMES)[number % 7], f"task-{number}"
        check = {"name": "own", "command": "true" if kind == "unproven" else f"cat {name}; grep -qx ok {name}"}
        kinds[server.planned(f"{kind} {name}", territory_id=territory_id, checks=[check])] = kind, name
    server.do("territory.update", territory_id=territory_id, autopilot={"rework": 2, "accept": True})

    def outcomes():
        tasks = server.get("/api/tasks")["results"]
        busy = any((task["landing"] or {}).get("state") == "pending" for task in tasks)
        return busy or Counter(
            (kinds[t["taskId"]][0], t["status"], (t["latestExecution"] or {}).get("attemptNo")) for t in tasks
        )

    expected = Counter((kind, *OUTCOMES[kind]) for kind, _ in kinds.values())
    eventually(lambda: outcomes() == expected, 240, every=1)
    eventually(lambda: not server.get(f"/api/events?since={server.revision()}&wait=2")["events"])
    assert outcomes() == expected
    landed = {name for kind, name in kinds.values() if OUTCOMES[kind][0] == "DONE"}
    assert set(os.listdir(repo)) == {".git", "README.md", *landed}  # noqa: PTH208


def test_autopilot_leaves_what_was_aborted_unconfirmed_or_elsewhere(court):
    court.do("execution.abort", execution_id=court.start(court.assigned()))
    court.assigned(permission="danger-full-access")
    ready = court.planned()
    court.planned(territory_id=court.territory("Manual"))
    court.do("territory.update", territory_id=court.territory_id, autopilot={})
    Autopilot().step()
    assert [run["taskId"] for run in court.get("/api/snapshot")["liveExecutions"]] == [ready]


def test_a_task_that_autopilot_cannot_start_is_put_before_a_person_until_it_starts(court):
    task_id = court.planned(model="some-model")
    court.do("territory.update", territory_id=court.territory_id, autopilot={})
    court.use(["no-such-program"])
    Autopilot().step()
    assert "No Worker can run" in court.task(task_id)["hitch"]
    court.use(workers.shell())
    Autopilot().step()
    assert "cannot be told to use" in court.task(task_id)["hitch"]
    revision = court.revision()
    Autopilot().step()
    assert court.revision() == revision
    court.do("task.update", task_id=task_id, model=None)
    Autopilot().step()
    assert (court.task(task_id)["status"], court.task(task_id)["hitch"]) == ("RUNNING", None)


def test_autopilot_starts_a_subtask_whose_lead_has_failed_without_it(court):
    court.report(court.taken(lead := court.assigned()), Interrupted("aborted", "Stopped"))
    court.do("task.update", task_id=lead, team_run=True)
    left = court.planned(parent_task_id=lead)
    court.do("task.abandon", task_id=lead)
    court.do("territory.update", territory_id=court.territory_id, autopilot={})
    Autopilot().step()
    assert court.task(left)["status"] == "RUNNING"


def test_autopilot_accepts_nothing_unless_told_to(bare_court, repo):
    court = bare_court.furnish(
        workers.shell("touch x"), repo, checks=[{"name": "x", "command": "test -f x"}], autopilot={}
    )
    assert court.evidence(task_id := court.assigned())["proven"]
    Autopilot().step()
    assert court.task(task_id)["status"] == "REVIEW"


@pytest.mark.parametrize(
    ("check", "says", "status"),
    [
        ("test -f x", "COMPLETED", "DONE"),
        ("test -f x", "FAILED", "RUNNING"),
        ("test -f x", "BLOCKED", "REVIEW"),
        ("false", "COMPLETED", "REVIEW"),
    ],
)
def test_a_reviewing_agent_reads_only_and_cannot_override_the_evidence(bare_court, repo, check, says, status):
    court = bare_court.furnish(workers.shell("echo the work > x"), repo, checks=[{"name": "x", "command": check}])
    reviewer = workers.shell(
        "grep -q '^+the work'; test -f x; if touch y; then exit 1; fi", outcome=says, summary="My reasons"
    )
    court.do("binding.update", binding_id=court.supervisor, command=reviewer)
    court.evidence(task_id := court.assigned())
    detail = court.detail(task_id)
    assert detail["task"]["status"] == status
    if status == "REVIEW":
        assert ("My reasons" if says == "BLOCKED" else "cannot override") in detail["claims"][0]["evidence"][
            "reviewerOpinion"
        ]
    else:
        assert (detail["reviews"][0]["reason"], detail["reviews"][0]["automatic"]) == ("My reasons", True)


@pytest.mark.anywhere
def test_claude_code_can_hold_the_supervisors_seat(make_server, repo, tmp_path):
    verdict = {"tool": "submit_claim", "args": {"outcome": "COMPLETED", "summary": "It reads well"}}
    with MockModel([verdict, {"text": "Done."}]) as model:
        env, seat = runtimes.claude(tmp_path / "home", model.url)
        server = make_server(env | {"HOME": str(tmp_path / "home")}, founded=True)
        server.boot().furnish(workers.shell("touch x"), repo)
        server.do("binding.update", binding_id=server.supervisor, runtime_type="claude", **seat)
        server.start(server.assigned())
        eventually((repo / "x").exists)
    assert "You are a Supervisor" in str(model.requests)


@pytest.mark.anywhere
def test_a_planted_bug_in_a_real_project_goes_from_false_claim_to_landing(make_server, tmp_path):
    fetch = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "-q",
        "--no-deps",
        "--no-binary",
        "inflection",
        "inflection==0.5.1",
    ]
    subprocess.run(fetch, cwd=tmp_path, env=AS_STARTED, check=True, capture_output=True)
    with tarfile.open(tmp_path / "inflection-0.5.1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    source = next((repo := tmp_path / "inflection-0.5.1").glob("**/__init__.py"), repo / "inflection.py")
    name, whole = str(source.relative_to(repo)), source.read_text()
    write(repo, {name: whole.replace("in (11, 12, 13)", "in (11, 12)")})
    make_repo(repo, {".gitignore": ".venv\n*.egg-info\n"})
    server = make_server(
        {key: text for key, text in AS_STARTED.items() if key.startswith(("PIP_", "SSL_")) or "proxy" in key.lower()}
    )
    server.cli("init")
    fixes_once_told = f"if grep -q 'FAILED.*test_ordinal'; then {edit(name, 'in (11, 12)', 'in (11, 12, 13)')} fi"
    server.boot().furnish(workers.shell(fixes_once_told), repo)
    [suggested] = server.do("territory.update", territory_id=server.territory_id)["suggestedChecks"]
    setup = suggested.pop("setup")
    server.do(
        "territory.update",
        territory_id=server.territory_id,
        checks=[suggested],
        setup=setup,
        autopilot={"accept": True},
    )

    task_id = server.planned("The 13th is called 13rd")
    eventually(lambda: server.task(task_id)["landing"] or server.task(task_id)["status"] == "FAILED", 240, every=0.5)

    first, second = (claim["evidence"] for claim in server.detail(task_id)["claims"])
    assert (first["verdict"], second["verdict"], second["proven"]) == ("contradicted", "supported", True)
    assert second["checks"][0]["tests"]["total"] > 400
    eventually(lambda: server.task(task_id)["landing"]["state"] == "landed")
    assert (source.read_text(), git(repo, "status", "--short")) == (whole, "")


@pytest.mark.anywhere
def test_the_demo_tells_its_story_and_leaves_nothing_behind(make_server, tmp_path):
    (tmp_path / "tmp").mkdir()
    kingdom = make_server({"TMPDIR": str(tmp_path / "tmp")})
    with subprocess.Popen([*kingdom.program, "demo", "--pace", "0"], stdout=subprocess.PIPE, **kingdom.options) as demo:
        try:
            told = [demo.stdout.readline() for _ in range(11)]
        finally:
            demo.terminate()
    for line, words in zip(
        told[2:],
        [
            "attempt 1",
            "COMPLETED",
            "contradicted",
            "sends it back",
            "attempt 2",
            "COMPLETED",
            "supported",
            "accepts",
            "landed",
        ],
        strict=True,
    ):
        assert words in line
    assert (list((tmp_path / "tmp").iterdir()), kingdom.home.exists()) == ([], False)
