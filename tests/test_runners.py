"""Several runners, and territories on a git remote."""

import shutil
import time

import pytest
from django.test import override_settings

from governance.actions import runners
from governance.models import RunnerRecord
from governance.runtime.recovery import Lookout
from governance.workspace.cell import Site
from governance.workspace.remotes import Remote
from stage.contract import health
from tests.conftest import postgres
from tests.faults.cluster import RunnerProcess
from tests.support import workers
from tests.support.machine import eventually
from tests.support.repos import commit, git


@pytest.fixture
def remote(repo, tmp_path):
    git(tmp_path, "clone", "--quiet", "--bare", repo, "remote.git")
    git(repo, "remote", "add", "origin", tmp_path / "remote.git")
    return tmp_path / "remote.git"


def test_work_on_a_remote_is_checked_merged_and_pushed(bare_court, repo, remote):
    court = bare_court.furnish(
        workers.shell("touch made"), remote=str(remote), checks=[{"name": "a", "command": "test -f made"}]
    )
    assert court.evidence(task_id := court.assigned())["verdict"] == "supported"
    assert git(remote, "rev-parse", court.task(task_id)["branch"]) == court.task(task_id)["latestClaim"]["commit"]
    commit(repo, {"theirs": ""})
    git(repo, "push", "--quiet", "origin", "main")
    court.do("review", task_id=task_id, decision="ACCEPT")
    court.do_chores()
    assert git(remote, "ls-tree", "--name-only", "main").split() == ["README.md", "made", "theirs"]


def test_a_remote_that_refuses_the_landing_blocks_it_with_its_words(bare_court, remote):
    court = bare_court.furnish(workers.shell("touch made"), remote=str(remote))
    (hook := remote / "hooks/update").write_text(
        '#!/bin/sh\n[ "$1" != refs/heads/main ] || { echo protected; exit 1; }'
    )
    hook.chmod(0o755)
    court.do("review", task_id=(task_id := court.in_review()), decision="ACCEPT")
    court.do_chores()
    assert "protected" in court.task(task_id)["landing"]["reason"]


def test_an_unfit_remote_is_refused(court, repo, remote):
    for fields in [
        *({"remote": url} for url in ("--upload-pack=id", "ext::sh -c id", "https://me:key@127.0.0.1/x", "/nowhere")),
        {"remote": str(remote), "branch": "nothing"},
        {"remote": str(remote), "workspace_path": str(repo)},
    ]:
        assert court.refusal("territory.create", name="South", **fields) == "INVALID_INPUT"


def test_a_runner_that_wakes_between_its_question_and_its_push_overwrites_nothing(repo, remote, tmp_path):
    for name in ("locks", "clones"):
        (tmp_path / name).mkdir()
    (late := Remote(Site(tmp_path), tmp_path / "clones/one", str(remote))).fetch("main")
    answers = iter([True, False])

    def is_current():
        if answer := next(answers):  # and while it is frozen, a later attempt pushes
            git(repo, "push", "--quiet", "origin", f"{commit(repo, {'newer': ''})}:refs/heads/task")
        return answer

    late.publish("task", late.repository.git.tip("main"), is_current)
    assert git(remote, "rev-parse", "task") == git(repo, "rev-parse", "HEAD")


def test_a_draining_runner_finishes_what_it_holds_and_takes_no_more(court):
    held, waiting = court.taken(court.assigned()), court.start(task_id := court.assigned())
    court.do("runner.drain", runner_id=court.runner.id)
    assert (court.take(waiting), "Draining" in court.signed_in().get("/settings/runners").text) == ([], True)
    court.report(held)
    assert "Drained" in court.signed_in().get("/settings/runners").text
    assert "waits for a runner" in court.signed_in().get(f"/tasks/{task_id}").text
    court.do("runner.drain", runner_id=court.runner.id, draining=False)
    assert court.take(waiting)


@pytest.mark.postgres
def test_the_doctor_looks_only_for_the_folders_of_its_own_machine(court, repo):
    court.territory("South", repo)
    shutil.rmtree(repo)
    assert "Territory South" in str([*health.findings()])
    with override_settings(KINGDOM_HOME_ID="another machine"):
        assert "Territory South" not in str([*health.findings()])


@pytest.mark.postgres
def test_a_lease_ends_only_after_silence_that_was_watched(court):
    execution_id = court.taken(task_id := court.assigned())
    RunnerRecord.objects.update(home="another machine")
    lookout = Lookout()
    for now in [*range(0, 30, 5), *range(9000, 9030, 5)]:  # the lookout slept, or the database was away
        lookout.look(now)
    court.runner.lease.renew()
    runners.strike_off(court.runner.id, beats=0)
    for now in range(9030, 9065, 5):
        lookout.look(now)
    assert court.task(task_id)["latestExecution"]["state"] == "RUNNING"
    lookout.look(9065)
    court.report(execution_id)
    assert (court.task(task_id)["latestExecution"]["state"], court.task(task_id)["latestClaim"]) == ("ABORTED", None)


@pytest.mark.postgres
def test_work_goes_only_where_its_agent_and_files_are_and_a_rework_may_move(make_server, tmp_path, repo, remote):
    (agent := tmp_path / "bin/only-here").parent.mkdir()
    agent.write_text(f"#!/bin/sh\necho afar >> log\n{workers.claim_line()}")
    agent.chmod(0o755)
    server = make_server(founded=True).boot().furnish(workers.shell("echo near >> log"), remote=str(remote))
    special, local = server.seat("WORKER", command=[agent.name]), server.territory("Local", repo)
    task_id = server.assigned(worker=special, territory_id=server.territory_id)
    assert server.ask("start", task_id=task_id)["errorCode"] == "EXECUTOR_UNAVAILABLE"
    env = server.options["env"] | {"PATH": f"{agent.parent}:{server.options['env']['PATH']}"}
    other = RunnerProcess(tmp_path / "other", env, server.log)
    try:
        eventually(lambda: server.ask("start", task_id=task_id, wait=True)["ok"], every=0.2)
        assert (
            server.ask("start", task_id=server.assigned(worker=special, territory_id=local))["errorCode"]
            == "EXECUTOR_UNAVAILABLE"
        )
        for worker, drained in ((server.worker, "other"), (special, None)):
            for each in server.get("/api/runners")["results"]:
                server.do(
                    "runner.drain",
                    runner_id=each["runnerId"],
                    draining=bool(drained) and special in each["workerBindingIds"],
                )
            server.do("review", task_id=task_id, decision="REWORK", reason="Again")
            server.do("task.reassign", task_id=task_id, worker_binding_id=worker)
            task = server.attempt(task_id)
        assert git(remote, "show", f"{task['branch']}:log").split() == ["afar", "near", "afar"]
    finally:
        other.stop()
    assert len(server.get("/api/runners")["results"]) == 1


@pytest.mark.postgres
def test_a_run_outlives_the_loss_of_every_connection_to_the_database(server):
    server.use(workers.shell("for n in 1 2 3 4; do echo $n; sleep 0.5; done"))
    server.start(task_id := server.assigned())
    eventually(lambda: "output" in dict(server.transcript(task_id)))
    name = server.options["env"]["KINGDOM_DATABASE_URL"].rpartition("/")[2]
    ending = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
    postgres().run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false", ending)
    time.sleep(2.5)
    status, reply = server.request("GET", "/api/tasks", None, server.headers())
    assert (status, reply["errorCode"]) == (503, "LEDGER_UNAVAILABLE")
    postgres().run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    server.await_state(task_id, "COMPLETED")
    assert "".join(text for kind, text in server.transcript(task_id) if kind == "output").split()[:4] == [*"1234"]
