"""A task waits until the work that it depends on has landed."""

from unittest.mock import Mock

import pytest

from governance.actions import reports
from governance.rules.claims import Failed
from governance.workspace.git import WorkspaceError
from tests.support import workers
from tests.support.repos import commit, git, write

LIST_THEN_ADD = workers.shell("ls > seen; mv seen $KINGDOM_TASK_ID")


def waits(court, task_id):
    court.work_off()
    return court.task(task_id)["latestExecution"]["state"] == "STARTING"


@pytest.mark.parametrize("landing", ["merge", "branch"])
def test_it_launches_by_itself_from_the_accepted_work_of_all_its_dependencies(bare_court, repo, landing):
    court = bare_court.furnish(LIST_THEN_ADD, repo, landing=landing)
    needed = [court.in_review(), court.in_review()]
    court.start(waiting := court.assigned(depends_on=needed))
    for task_id in needed:
        assert waits(court, waiting)
        assert [each["waitsFor"] for each in court.get("/api/snapshot")["queue"]["waiting"]] == ["dependency"]
        court.do("review", task_id=task_id, decision="ACCEPT")
    assert not waits(court, waiting)
    task = court.task(waiting)
    assert set(needed) <= set(git(repo, "show", f"{task['branch']}:{waiting}").split())
    assert task["latestClaim"]["evidence"]["changedFiles"] == [waiting]


def test_a_blocked_landing_holds_it_back_and_the_follow_up_takes_over(bare_court, repo):
    court = bare_court.furnish(workers.shell("echo theirs > README.md"), repo)
    needed = court.in_review()
    court.start(waiting := court.assigned(depends_on=[needed]))
    commit(repo, {"README.md": "mine"})
    court.do("review", task_id=needed, decision="ACCEPT")
    assert (waits(court, waiting), court.task(needed)["landing"]["state"]) == (True, "blocked")
    follow_up = court.do("task.follow_up", task_id=needed)["task"]["taskId"]
    assert court.task(waiting)["dependsOn"] == [follow_up]
    court.attempt(follow_up)
    court.do("review", task_id=follow_up, decision="ACCEPT")
    assert not waits(court, waiting)


def test_a_failed_dependency_is_put_before_a_person_until_it_is_run_again(court):
    needed = court.assigned("Dig the well")
    court.start(waiting := court.assigned(depends_on=[needed]))
    court.report(court.taken(needed), Failed("It crashed."))
    assert "“Dig the well”, which failed" in court.task(waiting)["hitch"]
    assert "which failed" in court.signed_in().get("/").text
    copy = court.do("task.rerun", task_id=needed)["task"]["taskId"]
    assert (court.task(waiting)["hitch"], court.task(waiting)["dependsOn"]) == (None, [copy])
    court.attempt(copy)
    court.do("review", task_id=copy, decision="ACCEPT")
    assert not waits(court, waiting)


def test_the_members_of_a_run_take_their_turns(court):
    root = court.assigned()
    first = court.planned(parent_task_id=root)
    second = court.planned(parent_task_id=root, depends_on=[first])
    court.start(root)
    assert (waits(court, first), waits(court, second)) == (False, True)
    court.do("review", task_id=first, decision="ACCEPT")
    assert (waits(court, second), court.task(root)["runGroup"]["state"]) == (False, "completed")


def test_a_wait_that_could_never_end_is_refused(court):
    first = court.planned()
    second = court.planned(depends_on=[first])
    child = court.planned(parent_task_id=first)
    for task_id, needed in [(first, first), (first, second), (child, first), (child, second), (first, "nothing")]:
        assert court.refusal("task.update", task_id=task_id, depends_on=[needed]) == "INVALID_DEPENDENCY"
    assert court.refusal("plan", title="x", parent_task_id=first, depends_on=[second]) == "INVALID_DEPENDENCY"
    assert court.refusal("task.set_parent", task_id=second, parent_task_id=first) == "INVALID_PARENT"
    assert court.refusal("task.delete", task_id=court.task(court.planned(depends_on=[second]))["dependsOn"][0]) == (
        "TASK_LOCKED"
    )
    court.do("task.update", task_id=first, depends_on=[child])


def test_kept_work_stays_under_its_dependent_and_is_never_counted_as_that_ones(bare_court, repo):
    court = bare_court.furnish(workers.shell("touch first"), repo, landing="branch")
    waiting = court.assigned(depends_on=[needed := court.in_review()])
    court.do("review", task_id=needed, decision="ACCEPT")
    assert court.refusal("task.delete", task_id=needed) == "TASK_LOCKED"
    court.use(workers.shell("cp first second"))
    court.attempt(waiting)
    court.do("review", task_id=waiting, decision="FAIL", reason="Go on")
    copy = court.do("task.rerun", task_id=waiting, from_branch=True)["task"]["taskId"]
    assert court.attempt(copy)["latestClaim"]["evidence"]["changedFiles"] == ["second"]


@pytest.mark.anywhere
def test_after_a_rewrite_a_chain_of_kept_work_goes_on_unless_it_conflicts(bare_court, repo):
    def kept(script, *needed):
        court.use(workers.shell(script))
        return court.do("review", task_id=court.in_review(depends_on=needed), decision="ACCEPT")["task"]["taskId"]

    court = bare_court.furnish(path=repo, landing="branch")
    second = kept("echo 2 > README.md", first := kept("echo 1 > README.md"))
    git(repo, "commit", "-q", "--amend", "-m", "Reworded")
    third = kept("grep -qx 2 README.md; touch third", first, second)
    write(repo, {"README.md": "mine"})
    git(repo, "commit", "-qa", "--amend", "-m", "Changed")
    copy = court.do("task.rerun", task_id=third, from_branch=True)["task"]["taskId"]
    assert "conflicts in README.md" in court.attempt(copy)["latestExecution"]["detail"]


@pytest.mark.anywhere
def test_a_branch_that_was_made_but_never_recorded_still_measures_from_the_dependency(bare_court, repo, monkeypatch):
    court = bare_court.furnish(workers.shell("touch first"), repo, landing="branch")
    waiting = court.assigned(depends_on=[needed := court.in_review()])
    court.do("review", task_id=needed, decision="ACCEPT")
    with monkeypatch.context() as patched:
        patched.setattr(reports, "branched", Mock(side_effect=WorkspaceError("The push was refused.")))
        assert court.attempt(waiting)["latestExecution"]["state"] == "ABORTED"
    assert court.attempt(waiting)["latestClaim"]["evidence"]["changedFiles"] == []
