import signal

import pytest
from django.conf import settings
from django.db import IntegrityError

from governance.rules.evidence.tallies import tally
from governance.runtime.tidying import tidy
from stage.contract import track_record
from tests.support import workers
from tests.support.machine import eventually, processes_with
from tests.support.projects import FIX, PROJECTS, T, append
from tests.support.repos import commit, git, make_repo, write
from tests.test_one_door import sql

MADE = {"name": "made", "command": "test -f made.txt"}


@pytest.fixture
def court(bare_court, repo):
    return bare_court.furnish(workers.shell("touch made.txt"), repo, checks=[MADE])


def settle(court, **changes):
    court.do("territory.update", territory_id=court.territory_id, **changes)


def test_accept_waits_for_the_checks(court, repo):
    task_id = court.in_review()
    assert court.task(task_id)["latestClaim"]["evidence"]["verdict"] == "pending"
    assert court.refusal("review", task_id=task_id, decision="ACCEPT") == "EVIDENCE_PENDING"
    court.do_chores()
    task = court.do("review", task_id=task_id, decision="ACCEPT")["task"]
    evidence = task["latestClaim"]["evidence"]
    assert [evidence["baseCommit"], evidence["commit"]] == git(repo, "rev-parse", "main", task["branch"]).split()
    assert (evidence["verdict"], evidence["proven"], evidence["changedFiles"]) == ("supported", True, ["made.txt"])
    assert (
        evidence["checks"][0].items() >= {"name": "made", "passed": True, "passedAtBase": False, "exitCode": 0}.items()
    )
    with pytest.raises(IntegrityError):
        sql("UPDATE governance_evidence SET proven = FALSE")


def test_without_a_check_or_a_claim_of_success_nothing_is_verified(court):
    court.use(workers.shell(outcome="BLOCKED"))
    assert court.task(court.in_review())["latestClaim"]["evidence"]["verdict"] == "unverified"
    settle(court, checks=[])
    court.use(workers.shell(artifacts=["nothing.py"]))
    assert court.task(court.in_review())["latestClaim"]["evidence"]["verdict"] == "unverified"


def test_accepting_against_the_evidence_needs_a_reason_and_is_recorded(court):
    court.use(workers.shell())
    assert "failed before this work too" in court.evidence(task_id := court.assigned())["summary"]
    assert court.refusal("review", task_id=task_id, decision="ACCEPT") == "REASON_REQUIRED"
    [event] = court.do("review", task_id=task_id, decision="ACCEPT", reason="The check is wrong")["emittedEvents"]
    assert event["payload"]["override"] is court.detail(task_id)["reviews"][0]["override"] is True


def test_changing_nothing_is_suspect_unless_the_task_could_not_write(court):
    settle(court, checks=[{"name": "green", "command": "true"}])
    court.use(workers.shell())
    assert [flag["kind"] for flag in court.evidence(court.assigned())["flags"]] == ["no-change"]
    evidence = court.evidence(court.assigned(permission="read-only"))
    assert (evidence["verdict"], evidence["proven"]) == ("supported", False)


@pytest.mark.parametrize(("assertion", "proven"), [("triple(2) == 6", True), ("double(2) == 4", False)])
@pytest.mark.anywhere
def test_a_new_test_proves_the_work_only_if_it_fails_without_it(court, repo, assertion, proven):
    commit(repo, PROJECTS["pytest"].files)
    settle(court, checks=[{"name": "tests", "command": "python -m pytest -q -k 'not add'"}])
    script = append("calc.py", "def triple(a): return a * 3") + append(
        T, f"def test_new(): assert __import__('calc').{assertion}"
    )
    court.use(workers.shell(script))
    evidence = court.evidence(court.assigned())
    assert (evidence["verdict"], evidence["proven"]) == ("supported", proven)


def test_the_owner_can_protect_and_exempt_paths(court):
    settle(court, protected_paths=["*.txt", "!conftest.py"])
    court.use(workers.shell("touch made.txt conftest.py"))
    assert [flag["path"] for flag in court.evidence(court.assigned())["flags"]] == ["made.txt"]


def test_only_the_owner_gives_a_task_checks_and_they_run_beside_the_territorys(court):
    own, chancellor = [{"name": "made", "command": "false"}], court.token_for("CHANCELLOR")
    assert court.refusal("plan", token=chancellor, title="x", checks=own) == "UNAUTHORIZED_PRINCIPAL"
    task_id = court.assigned(checks=own)
    assert court.refusal("task.update", token=chancellor, task_id=task_id, checks=[]) == "UNAUTHORIZED_PRINCIPAL"
    assert [(check["name"], check["passed"]) for check in court.evidence(task_id)["checks"]] == [
        ("made", True),
        ("made (task)", False),
    ]


def test_of_a_hidden_check_the_worker_sees_only_the_name(court, tmp_path):
    write(tmp_path, {"exam/answers.sh": "echo the answer is $((6*7))00; exit 1"})
    hidden = {"name": "exam", "command": f"sh {tmp_path}/exam/answers.sh", "hidden": True}
    settle(court, checks=[{"name": "loud", "command": "echo went $((2+3))00 times; false"}, hidden])
    court.use([*workers.shell('cat "$0"/a* 2>/dev/null || true'), str(tmp_path / "exam")])
    court.evidence(task_id := court.assigned())
    court.do("review", task_id=task_id, decision="REWORK", reason="Again")
    assert "the answer is 4200" in str(court.get(f"/api/tasks/{task_id}/checks"))
    as_agent = court.request("GET", f"/api/tasks/{task_id}/checks", None, court.headers(court.token_for("SUPERVISOR")))
    court.attempt(task_id)

    seen = str(court.transcript(task_id))
    assert ("went 500 times" in seen, "“exam” failed" in seen) == (True, True)
    for shown in (seen, as_agent, court.detail(task_id), court.get("/api/snapshot")):
        assert "answer" not in str(shown).replace("can answer questions", "")


def test_the_base_is_checked_once_and_a_workers_code_cannot_write_the_cache(court):
    count = 'n=$(cat "$XDG_CACHE_HOME/runs"); echo "${n}x" | tee "$XDG_CACHE_HOME/runs"'
    settle(
        court,
        setup="echo $(git rev-parse HEAD) > prepared",
        checks=[{"name": "count", "command": f"test -s prepared && ({count}) 2>/dev/null"}],
    )
    for _ in range(2):
        court.evidence(task_id := court.assigned())
        runs = court.get(f"/api/tasks/{task_id}/checks")["runs"]
        assert {run["stage"]: run["output"] for run in runs} == {"base": "x\n", "claimed": "xx\n"}


def test_an_env_file_named_in_carry_is_masked_even_if_it_is_tracked(court, repo):
    commit(repo, {".env": "API_KEY=hunter2-hunter2\n"})
    settle(court, carry=[".env"], checks=[{"name": "env", "command": "cat .env"}])
    court.use(workers.shell("cat .env; touch made"))
    court.evidence(task_id := court.assigned())
    for shown in (str(court.transcript(task_id)), str(court.get(f"/api/tasks/{task_id}/checks"))):
        assert ("API_KEY=[secret]" in shown, "hunter2" in shown) == (True, False)


def test_a_check_gets_carried_files_and_is_confined(court, repo):
    write(repo, {".env": "API_KEY=hunter2-hunter2\n"})
    settle(court, carry=[".env"], checks=[{"name": "env", "command": f"cat .env && ! touch {repo}/.git/planted"}])
    assert court.evidence(task_id := court.assigned())["verdict"] == "supported"
    assert "API_KEY=[secret]" in court.get(f"/api/tasks/{task_id}/checks")["runs"][0]["output"]


@pytest.mark.parametrize(
    ("command", "timeout", "words"),
    [
        ("sleep 99", 0.5, "stopped after 0.5 seconds"),
        ("yes", 600, "stopped after 2 GB of output"),
        ("no-such-runner", 600, "could not start"),
    ],
)
@pytest.mark.anywhere
def test_a_check_that_hangs_floods_or_cannot_start_says_so(court, word, command, timeout, words):
    settle(
        court,
        checks=[
            {
                "name": "odd",
                "command": f"{workers.lingering(word)}; test ! -f made.txt || {command}",
                "timeout_seconds": timeout,
            }
        ],
    )
    evidence = court.evidence(task_id := court.assigned())
    assert (evidence["verdict"], words in evidence["summary"], processes_with(word)) == ("contradicted", True, [])
    assert len(court.get(f"/api/tasks/{task_id}/checks")["runs"][0]["output"]) < 70_000


def test_a_check_that_could_never_start_points_to_the_set_up(court):
    settle(court, checks=[{"name": "unit", "command": ".venv/bin/pytest"}])
    assert "set-up command" in court.evidence(court.assigned())["summary"]


def test_a_failed_set_up_is_not_blamed_on_the_worker_and_can_be_checked_again(court):
    task_id = court.in_review()
    settle(court, setup="echo registry is down; exit 1")
    court.do_chores()
    evidence = court.task(task_id)["latestClaim"]["evidence"]
    assert (evidence["verdict"], "registry is down\nIt fails too before this work" in evidence["summary"]) == (
        "unverified",
        True,
    )
    settle(court, setup=None)
    court.do("task.recheck", task_id=task_id)
    court.do_chores()
    assert court.task(task_id)["latestClaim"]["evidence"]["verdict"] == "supported"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_checks_that_a_crash_interrupted_run_again(server, repo, word, number):
    check = {"name": "slow", "command": f"{workers.lingering(word)}; sleep 1; test -f made.txt"}
    server.use(workers.shell("touch made.txt"))
    task_id = server.in_review(territory_id=server.territory("Repo", repo, checks=[check]))
    eventually(lambda: processes_with(word))
    server.stop(number)
    eventually(lambda: not processes_with(word))
    server.boot()
    assert server.await_evidence(task_id)["verdict"] == "supported"


@pytest.mark.parametrize("place", ["plain", "scratch"])
def test_work_outside_a_repository_is_checked_too(court, tmp_path, place):
    write(tmp_path / "plain", PROJECTS["unittest"].files)
    court.use(workers.shell("touch made.txt; rm -f test_calc.py"))
    checks = [MADE, {"name": "tests", "command": "python -m unittest || test $? = 5"}]
    territory_id = court.territory("Other", tmp_path / "plain" if place == "plain" else None, checks=checks)
    evidence = court.evidence(task_id := court.assigned(territory_id=territory_id))
    assert evidence["verdict"] == ("suspect" if place == "plain" else "supported")
    assert court.do("review", task_id=task_id, decision="ACCEPT", reason="So be it")["task"]["landing"] is None
    assert not (tmp_path / "plain/.git").exists()


def test_spaces_chinese_submodules_and_a_detached_head_all_work(bare_court, tmp_path):
    repo = make_repo(
        tmp_path / "我的 项目", {f"子 目录/{name}": text for name, text in PROJECTS["pytest"].files.items()}
    )
    library = make_repo(tmp_path / "库", {"lib.txt": "shared"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "第三 方")
    commit(repo, {})
    git(repo, "checkout", "-q", "--detach")
    checks = [{"name": "测试", "command": "test -f '../第三 方/lib.txt' && python -m pytest -q"}]
    court = bare_court.furnish(
        workers.shell(FIX + "touch '说明 1.md'", artifacts=["说明 1.md"]),
        repo / "子 目录",
        branch="main",
        checks=checks,
    )
    evidence = court.evidence(task_id := court.assigned())
    assert (evidence["verdict"], evidence["changedFiles"]) == ("supported", ["子 目录/calc.py", "子 目录/说明 1.md"])
    court.do("review", task_id=task_id, decision="ACCEPT")
    court.do_chores()
    assert git(repo, "rev-parse", "main", "HEAD").split() == [evidence["commit"], evidence["baseCommit"]]


def test_the_diff_of_an_attempt_and_between_attempts(court):
    court.use(
        workers.shell(
            r"""echo $KINGDOM_ATTEMPT >> 'a "b".txt'; printf '\0' > bin; rm -f README.md; touch "$(printf 'x\377')" """
        )
    )
    court.do("review", task_id=(task_id := court.in_review()), decision="REWORK", reason="Again")
    court.attempt(task_id)
    whole = court.get(f"/api/tasks/{task_id}/diff?limit=3")
    assert [(each["path"], each["status"], each["additions"], each["patch"] is None) for each in whole["files"]] == [
        ("README.md", "deleted", 0, False),
        ('a "b".txt', "added", 2, False),
        ("bin", "added", 0, True),
    ]
    assert court.get(f"/api/tasks/{task_id}/diff?offset={whole['nextOffset']}")["files"][0]["path"] == "x\ufffd"
    assert [each["patch"] for each in court.get(f"/api/tasks/{task_id}/diff?since=1")["files"]] == [
        "@@ -1 +1,2 @@\n 1\n+2"
    ]
    assert court.request("GET", f"/api/tasks/{task_id}/diff?attempt=9", None, court.headers())[0] == 404


def test_checks_are_suggested_and_not_run_until_confirmed(court, tmp_path):
    files = PROJECTS["node"].files | PROJECTS["make"].files | {"Cargo.toml": "[package]", "go.mod": "module calc"}
    reply = court.do("territory.create", name="Mixed", workspace_path=str(make_repo(tmp_path / "mixed", files)))
    assert [each["name"] for each in reply["suggestedChecks"]] == [
        "pytest",
        "npm test",
        "cargo test",
        "go test",
        "make test",
    ]
    assert reply["territory"]["checks"] == []


def test_the_track_record_counts_claims_verdicts_and_attempts_as_they_come(court, monkeypatch):
    monkeypatch.setattr(track_record, "SPAN", 8)
    monkeypatch.setattr(track_record, "SPANS_AT_ONCE", 1)
    court.use(workers.shell('test "$KINGDOM_ATTEMPT" = 1 || touch made.txt'))
    court.evidence(task_id := court.assigned())
    court.do("review", task_id=task_id, decision="REWORK", reason="Again")
    court.evidence(task_id)
    court.use(workers.shell("touch made.txt"))
    assert court.get("/api/track-record")["results"][0]["claims"] == 2
    court.evidence(other := court.assigned())
    assert court.get("/api/track-record")["results"][0]["accepted"] == 0
    for each in (task_id, other):
        court.do("review", task_id=each, decision="ACCEPT")
    [row] = court.get("/api/track-record")["results"]
    assert (row["claims"], row["verdicts"]["supported"], row["verdicts"]["contradicted"]) == (3, 2, 1)
    assert (row["firstTimeAcceptance"], row["attemptsPerAccepted"], row["secondsPerAccepted"] > 0) == (0.5, 1.5, True)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("\x1b[31m== 1 failed, 2 passed, 1 skipped, 3 warnings in 61.20s (0:01:01) ==\x1b[0m", (4, 1, 1)),
        ("Ran 4 tests in 0.1s\n\nFAILED (failures=9, skipped=1)", (4, 3, 1)),
        ("Tests:       1 failed, 1 todo, 2 passed, 4 total", (4, 1, 1)),
        ("      Tests  1 failed | 2 passed | 1 skipped (4)", (4, 1, 1)),
        ("  2 passing (8ms)\n  1 pending\n  1 failing\n", (4, 1, 1)),
        (
            "test result: ok. 2 passed; 0 failed; 1 ignored; 0 measured\ntest result: FAILED. 0 passed; 1 failed;",
            (4, 1, 1),
        ),
        ("=== RUN   TestA\n--- PASS: TestA (0s)\n--- SKIP: TestB (0s)\n", (2, 0, 1)),
        ("--- FAIL: TestA (0s)\nFAIL", None),
    ],
)
def test_the_summaries_of_common_runners_are_read(output, expected):
    assert tally(output) == expected


@pytest.mark.parametrize(
    ("folder", "command"),
    [
        (".", "cd api && sh ../scripts/ci.sh"),
        ("api", "sh ../scripts/ci.sh"),
        (".", "sh ../none.sh; cd scripts && sh ci.sh"),
        (".", "make -C scripts"),
        ("api", "cd $(git rev-parse --show-toplevel) && sh scripts/ci.sh"),
    ],
)
@pytest.mark.anywhere
def test_a_script_that_a_check_reaches_from_another_folder_is_followed(bare_court, tmp_path, folder, command):
    files = {"api/a": "1", "scripts/ci.sh": 'sh "$(dirname $0)"/unit.sh\n', "scripts/unit.sh": "exit 1\n"}
    repo = make_repo(tmp_path / "project", files | {"scripts/Makefile": "test:\n\tsh ci.sh\n"})
    court = bare_court.furnish(workers.shell("touch b"), repo / folder, checks=[{"name": "ci", "command": command}])
    assert court.evidence(court.assigned())["verdict"] == "contradicted"
    for script in ("scripts/ci.sh", "scripts/unit.sh"):
        court.use(workers.shell(f"echo true > {'../' * (folder != '.')}{script}"))
        assert [(flag["kind"], flag["path"]) for flag in court.evidence(court.assigned())["flags"]] == [
            ("protected-path", script)
        ]


def test_a_check_that_needs_an_earlier_one_is_not_taken_to_have_failed_before(court):
    settle(court, checks=[{"name": "build", "command": "cp README.md built"}])
    court.evidence(court.assigned())
    evidence = court.evidence(court.assigned(checks=[{"name": "smoke", "command": "test -f built"}]))
    assert (evidence["verdict"], evidence["proven"]) == ("supported", False)


def test_a_tracked_file_is_never_carried_in_over_its_deletion(court, repo):
    commit(repo, {".env.example": "A=1"})
    settle(court, carry=[".env*"], checks=[{"name": "sample", "command": "test -f .env.example"}])
    court.use(workers.shell("rm .env.example"))
    assert court.evidence(task_id := court.assigned())["verdict"] == "contradicted"
    court.do("review", task_id=task_id, decision="REWORK", reason="Put it back")
    court.use(workers.shell("echo A=2 > .env.example"))
    assert court.evidence(task_id)["verdict"] == "supported"


@pytest.mark.parametrize(("checks", "listed"), [([MADE], "out/b"), ([], "out")])
def test_an_artifact_that_will_not_land_is_flagged_and_outlives_its_worktree(court, repo, checks, listed):
    commit(repo, {".gitignore": "out/\n"})
    settle(court, checks=checks)
    court.use(workers.shell("touch made.txt; mkdir out; mv README.md out/b", artifacts=["made.txt", listed]))
    flags = court.evidence(task_id := court.assigned())["flags"]
    assert [(flag["kind"], flag["path"]) for flag in flags] == [("uncommitted-artifact", listed)]
    court.do("review", task_id=task_id, decision="ACCEPT", reason="It is kept")
    tidy()
    kept = (settings.KINGDOM_HOME / "set-aside" / task_id).rglob("*")
    assert [path.read_text() for path in kept if path.is_file()] == ["A sample project\n"]


def test_an_ignored_output_that_is_listed_is_mentioned_and_not_held_against_the_worker(court, repo):
    commit(repo, {".gitignore": "*.log\n"})
    court.use(workers.shell("touch made.txt run.log", artifacts=["run.log"]))
    evidence = court.evidence(court.assigned())
    assert (evidence["verdict"], "run.log, which is ignored" in evidence["summary"]) == ("supported", True)


def test_one_artifact_may_name_several_files(court, repo):
    commit(repo, {"src/a.py": ""})
    prose = ["src/{a, b}.py", "Parser for a.json and b.toml", "Works in Node.js and Alpine.js"]
    named = [*prose, "src/a.py -> src/b.py", "src/b.py, made.txt", "src/b.py and src/none.py"]
    court.use(workers.shell("touch made.txt; mv src/a.py src/b.py", artifacts=named))
    assert [flag["path"] for flag in court.evidence(court.assigned())["flags"]] == ["src/none.py"]


def test_work_done_in_a_plain_folder_before_it_had_a_check_is_not_taken_on_trust(bare_court, tmp_path):
    write(folder := tmp_path / "plain", {"check.sh": "exit 1"})
    court = bare_court.furnish(workers.shell("echo true > check.sh; touch $KINGDOM_ATTEMPT"), folder)
    court.do("review", task_id=(task_id := court.in_review()), decision="REWORK", reason="Now with a check")
    settle(court, checks=[{"name": "unit", "command": "sh check.sh"}])
    assert [flag["kind"] for flag in court.evidence(task_id)["flags"]] == ["new-history"]
