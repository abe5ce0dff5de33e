"""Territories and seats."""

from pathlib import Path

import pytest
from django.conf import settings

from governance.models import Binding
from tests.support import workers
from tests.support.repos import git, write


def test_a_territory_records_the_branch_that_is_checked_out(court, repo):
    git(repo, "checkout", "-qb", "develop")
    assert court.do("territory.create", name="South", workspace_path=f" {repo}/ ")["territory"]["branch"] == "develop"
    git(repo, "checkout", "-qb", "side")
    south = court.get("/api/territories")["results"][-1]["territoryId"]
    assert (
        court.do("territory.update", territory_id=south, workspace_path=f"{repo}/")["territory"]["branch"] == "develop"
    )
    git(repo, "checkout", "-q", "--detach")
    assert "detached" in court.ask("territory.create", name="East", workspace_path=str(repo))["message"]
    assert court.refusal("territory.create", name="East", workspace_path=str(repo), branch="ma*") == "INVALID_INPUT"
    court.territory("East", repo, branch="main")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        (lambda: "relative/folder", "full path"),
        (lambda: "~nobody-at-all/x", "full path"),
        (lambda: "/no/such/folder", "not a folder"),
        (lambda: "/" + "x" * 3000, "workspace_path"),
        (lambda: "/", "apart"),
        (lambda: settings.KINGDOM_HOME, "apart"),
        (Path.home, "whole home"),
    ],
)
def test_an_unfit_folder_is_refused_with_the_cause(court, path, cause):
    reply = court.ask("territory.create", name="South", workspace_path=str(path()))
    assert (reply["errorCode"], cause in reply["message"]) == ("INVALID_INPUT", True)


def test_territory_names_are_unique(court):
    assert court.refusal("territory.create", name=" North ") == "NAME_TAKEN"
    south = court.territory("South")
    assert court.refusal("territory.update", territory_id=south, name="North") == "NAME_TAKEN"
    assert court.do("territory.update", territory_id=south, name="South", summary="Warm")["territory"]["summary"]


def test_an_archived_territory_takes_no_work_until_it_is_restored(court):
    task_id = court.assigned()
    execution_id = court.start(task_id)
    assert court.refusal("territory.archive", territory_id=court.territory_id) == "TERRITORY_IN_USE"
    court.do("execution.abort", execution_id=execution_id)
    court.do("territory.archive", territory_id=court.territory_id)
    assert court.refusal("start", task_id=task_id) == "TERRITORY_ARCHIVED"
    assert court.refusal("plan", title="x") == "TERRITORY_MISSING"
    court.do("territory.restore", territory_id=court.territory_id)
    court.start(task_id)


def test_with_several_to_choose_from_one_must_be_named(court):
    task_id = court.planned()
    court.territory("South")
    court.seat("WORKER")
    assert court.refusal("plan", title="x") == "TERRITORY_AMBIGUOUS"
    assert court.refusal("assign", task_id=task_id) == "WORKER_AMBIGUOUS"
    assert court.refusal("assign", task_id=task_id, worker_binding_id=court.supervisor) == "WORKER_BINDING_INVALID"


def test_a_retired_seat_keeps_its_history_and_takes_no_more_work(court):
    task_id = court.assigned()
    execution_id = court.taken(task_id)
    assert court.refusal("binding.retire", binding_id=court.worker) == "BINDING_IN_USE"
    court.report(execution_id)
    court.do("binding.retire", binding_id=court.worker)
    court.do("review", task_id=task_id, decision="REWORK", reason="again")
    assert court.detail(task_id)["assignedBinding"]["retiredAt"]
    assert court.refusal("start", task_id=task_id) == "WORKER_BINDING_INVALID"


def test_there_is_one_owner_for_good(court):
    assert court.refusal("binding.bind", role_type="owner") == "INVALID_INPUT"
    owner = court.get("/api/snapshot")["bindings"][0]["bindingId"]
    assert court.refusal("binding.retire", binding_id=owner) == "BINDING_IN_USE"


def test_a_new_seat_gets_a_name_that_no_other_has(court):
    court.seat("WORKER")
    court.do("binding.retire", binding_id=court.worker)
    assert court.do("binding.bind", role_type="WORKER")["binding"]["roleName"] == "Worker 3"


def test_a_workers_program_may_lie_in_the_users_home(court, word):
    write(Path.home(), {f"{word}/worker": f"#!/bin/sh\n{workers.shell()[-1]}\n"})
    court.use([f"~/{word}/worker", "~/elsewhere"])
    assert Binding.objects.get(pk=court.worker).agent.command[1] == "~/elsewhere"
    assert "is not executable" in court.ask("start", task_id=(task_id := court.assigned()))["message"]
    (Path.home() / word / "worker").chmod(0o755)
    assert court.attempt(task_id)["status"] == "REVIEW"


def test_the_pages_say_what_will_keep_work_from_starting(bare_court, tmp_path):
    git(tmp_path, "init", "-q", "empty")
    court = bare_court.furnish(["no-such-program"], tmp_path / "empty")
    browser = court.signed_in()
    assert "the server cannot find" in browser.get("/settings/seats").text
    assert "has no commit" in browser.get(f"/settings/territories/{court.territory_id}").text
    passed = browser.get("/").text.count('class="passed"')
    able = court.seat("WORKER", command=["true"])
    assert browser.get("/").text.count('class="passed"') == passed + 1

    template, warning = court.planned(), "Assign the template a Worker"
    assert warning in court.do("schedule.set", task_id=template, cron="0 9 * * *")["message"]
    assert all(words in browser.get(f"/tasks/{template}").text for words in (warning, f'value="{able}" selected'))
    court.do("assign", task_id=template, worker_binding_id=able)
    assert warning not in browser.get(f"/tasks/{template}").text
