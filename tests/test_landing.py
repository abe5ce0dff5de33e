import signal

import pytest

from governance.actions import landings
from governance.rules.claims import Failed
from stage.contract.attention import attention
from tests.support import workers
from tests.support.machine import eventually, processes_with
from tests.support.repos import commit, git, write

AT_MOST_ONE = {"name": "one flag", "command": "test $(ls | grep -c flag) -le 1"}


@pytest.fixture
def court(bare_court, repo):
    commit(repo, {".gitignore": "*.local\n", "notes.txt": "notes\n"})
    return bare_court.furnish(path=repo, checks=[AT_MOST_ONE])


def worked(court, script):
    court.use(workers.shell(script))
    court.evidence(task_id := court.assigned())
    return task_id


def landing(court, task_id, command="review"):
    court.do(command, task_id=task_id, **({"decision": "ACCEPT"} if command == "review" else {}))
    court.do_chores()
    return court.task(task_id)["landing"]


def test_accepted_work_lands_in_the_users_checkout_around_their_own_work(court, repo, tmp_path):
    first, second = worked(court, "echo 1 > one.txt"), worked(court, "echo 2 > two.txt")
    mine = {"README.md": "staged\n", "notes.txt": "edited\n", "new.txt": "untracked\n", "my.local": "ignored\n"}
    write(repo, mine | {".git/hooks/post-merge": f"#!/bin/sh\ntouch {tmp_path}/hooked"})
    (repo / ".git/hooks/post-merge").chmod(0o755)
    git(repo, "add", "README.md")
    git(repo, "config", "branch.main.mergeOptions", "--squash")
    status = git(repo, "status", "--short", "--ignored")

    assert landing(court, first)["state"] == "landed"
    assert landing(court, second) == {"state": "landed", "commit": git(repo, "rev-parse", "main"), "reason": None}

    expected = mine | {"one.txt": "1\n", "two.txt": "2\n"}
    assert {name: (repo / name).read_text() for name in expected} == expected
    assert (git(repo, "status", "--short", "--ignored"), (tmp_path / "hooked").exists()) == (status, False)


@pytest.mark.parametrize(
    ("mine", "script"),
    [
        ("notes.txt", "echo theirs > notes.txt"),
        ("notes.txt", "rm notes.txt"),
        ("new.txt", "echo theirs > new.txt"),
        ("my.local", "rm .gitignore; echo theirs > my.local"),
        ("data/my.local", "echo theirs > data"),
        ("my.local", "rm .gitignore; mkdir my.local; echo theirs > my.local/file"),
    ],
)
@pytest.mark.anywhere
def test_the_users_work_in_the_way_blocks_the_landing_until_it_is_moved(court, repo, mine, script):
    task_id = worked(court, script)
    write(repo, {mine: "precious\n"})
    git(repo, "config", "merge.autoStash", "true")
    blocked = landing(court, task_id)
    assert (blocked["state"], "Your uncommitted work" in blocked["reason"]) == ("blocked", True), blocked
    assert (repo / mine).read_text() == "precious\n"
    git(repo, "stash", "--all")
    assert landing(court, task_id, "task.land")["state"] == "landed"


def test_two_tasks_that_break_together_leave_the_branch_green(court, repo):
    first, second = worked(court, "touch flag-a"), worked(court, "touch flag-b")
    court.do("review", task_id=first, decision="ACCEPT")
    blocked = landing(court, second)
    assert (court.task(first)["landing"]["state"], blocked["state"], "“one flag”" in blocked["reason"]) == (
        "landed",
        "blocked",
        True,
    )
    assert [name for name in git(repo, "ls-tree", "--name-only", "main").split() if "flag" in name] == ["flag-a"]


def test_a_failure_that_was_there_and_was_accepted_does_not_block(court, repo):
    commit(repo, {"flag-a": "", "flag-b": ""})
    task_id = worked(court, "touch other.txt")
    commit(repo, {"moved.txt": ""})
    court.do("review", task_id=task_id, decision="ACCEPT", reason="It was red before")
    court.do_chores()
    assert court.task(task_id)["landing"]["state"] == "landed"


def test_a_conflict_is_blocked_and_a_follow_up_lands_it(court, repo):
    task_id = worked(court, "echo theirs > notes.txt; touch extra.txt")
    commit(repo, {"notes.txt": "mine\n"})
    assert landing(court, task_id)["reason"] == "It conflicts with main in notes.txt."
    court.do("task.delete", task_id=court.do("task.follow_up", task_id=task_id)["task"]["taskId"])
    follow_up = court.do("task.follow_up", task_id=task_id)["task"]["taskId"]
    assert court.refusal("task.follow_up", task_id=task_id) == "ILLEGAL_TASK_STATE"
    court.use(workers.shell())
    assert [flag["kind"] for flag in court.evidence(follow_up)["flags"]] == ["conflict-markers"]
    court.do("review", task_id=follow_up, decision="REWORK", reason="Resolve it")
    court.use(workers.shell("sed -i '/^[<=>]/d' notes.txt"))
    court.evidence(follow_up)

    assert landing(court, follow_up)["state"] == court.task(task_id)["landing"]["state"] == "landed"
    assert ((repo / "notes.txt").read_text(), (repo / "extra.txt").exists()) == ("mine\ntheirs\n", True)


def test_a_branch_that_is_not_checked_out_moves_alone(court, repo):
    task_id = worked(court, "touch one.txt")
    git(repo, "checkout", "-qb", "side")
    assert landing(court, task_id)["commit"] == git(repo, "rev-parse", "main")
    assert (git(repo, "status", "--short"), (repo / "one.txt").exists()) == ("", False)


def test_nothing_lands_during_a_rebase_or_brings_back_dropped_history(court, repo):
    task_id = worked(court, "touch one.txt")
    git(repo, "-c", "sequence.editor=sed -i 1ibreak", "rebase", "-qi", "HEAD~1")
    assert "A rebase of main is under way" in landing(court, task_id)["reason"]
    git(repo, "rebase", "--abort")
    git(repo, "reset", "-q", "--hard", "HEAD~1")
    assert "was rewritten" in landing(court, task_id, "task.land")["reason"]


def test_a_territory_can_keep_branches_and_land_on_request(court, repo):
    court.do("territory.update", territory_id=court.territory_id, landing="branch")
    task_id = worked(court, "touch one.txt")
    assert (landing(court, task_id)["state"], (repo / "one.txt").exists()) == ("kept", False)
    assert landing(court, task_id, "task.land")["state"] == "landed"


@pytest.mark.parametrize("moment", ["after the files moved", "after the branch moved"])
def test_a_crash_in_mid_landing_neither_loses_nor_doubles_the_merge(court, repo, monkeypatch, moment):
    def crash(*_):
        raise KeyboardInterrupt

    task_id = worked(court, "touch one.txt")
    tip = commit(repo, {"moved.txt": ""})
    with monkeypatch.context() as patched:
        patched.setattr(landings, "landed", crash)
        with pytest.raises(KeyboardInterrupt):
            landing(court, task_id)
    if moment == "after the files moved":
        git(repo, "reset", "--soft", tip)
    assert court.task(task_id)["landing"]["state"] == "pending"

    court.do_chores()

    assert court.task(task_id)["landing"]["state"] == "landed"
    assert (git(repo, "rev-list", "--count", "--merges", "main"), git(repo, "status", "--short")) == ("1", "")
    assert (repo / "one.txt").exists()


def test_a_landing_that_kill_9_cut_short_lands_once_after_the_restart(server, repo, word):
    slow_when_merged = {"name": "slow", "command": f"test ! -f moved.txt || {{ {workers.lingering(word)}; sleep 1; }}"}
    server.use(workers.shell("touch one.txt"))
    server.await_evidence(
        task_id := server.in_review(territory_id=server.territory("Repo", repo, checks=[slow_when_merged]))
    )
    tip = commit(repo, {"moved.txt": ""})
    server.do("review", task_id=task_id, decision="ACCEPT")
    eventually(lambda: processes_with(word))
    server.stop(signal.SIGKILL)
    assert git(repo, "rev-parse", "main") == tip
    server.boot()
    eventually(lambda: server.task(task_id)["landing"]["state"] == "landed")
    assert (git(repo, "rev-list", "--count", "--merges", "main"), (repo / "one.txt").exists()) == ("1", True)


@pytest.mark.parametrize("heir", ["follow-up", "rerun", "dependent", "rerun of a dependent"])
@pytest.mark.anywhere
def test_no_task_that_begins_from_older_work_brings_back_dropped_history(court, repo, heir):
    def rerun(task_id):
        court.do("review", task_id=task_id, decision="FAIL", reason="Go on")
        return court.do("task.rerun", task_id=task_id, from_branch=True)["task"]["taskId"]

    def dependent(task_id):
        court.do("territory.update", territory_id=court.territory_id, landing="branch")
        landing(court, task_id)
        court.do("territory.update", territory_id=court.territory_id, landing="merge")
        return court.assigned(depends_on=[task_id])

    dropped = commit(repo, {"secret.key": "oops"})
    task_id = worked(court, "touch one.txt")
    court.use(workers.shell("touch two.txt"))
    if heir == "rerun of a dependent":
        court.evidence(task_id := dependent(task_id))
    git(repo, "reset", "-q", "--hard", "HEAD~1")
    if heir == "follow-up":
        landing(court, task_id)
        task_id = court.do("task.follow_up", task_id=task_id)["task"]["taskId"]
    else:
        task_id = dependent(task_id) if heir == "dependent" else rerun(task_id)
    assert court.evidence(task_id)["changedFiles"] == ["one.txt"] * ("dependent" not in heir) + ["two.txt"]
    assert landing(court, task_id)["state"] == "landed"
    assert [(repo / name).exists() for name in ("one.txt", "two.txt", "secret.key")] == [True, True, False]
    assert dropped not in git(repo, "rev-list", "main")


def test_a_conflict_between_folders_blocks(court, repo):
    commit(repo, {"d/a": "a" * 50, "d/b": "b" * 50})
    task_id = worked(court, "touch d/c")
    git(repo, "rm", "-qr", "d")
    commit(repo, {"x/a": "a" * 50, "y/b": "b" * 50})
    assert landing(court, task_id)["reason"] == "It conflicts with main in d."


def test_a_blocked_landing_needs_a_person_whenever_nothing_else_sees_to_it(court, repo):
    def told():
        return attention().landings.total

    task_id = worked(court, "echo theirs > notes.txt")
    waiting = court.assigned(depends_on=[task_id])
    write(repo, {"notes.txt": "unsaved"})
    court.do("review", task_id=task_id, decision="ACCEPT")
    court.do("task.archive", task_id=task_id)
    court.do_chores()
    seen = [told()]
    follow_up = court.do("task.follow_up", task_id=task_id)["task"]["taskId"]
    for step in ("task.archive", "task.restore"):
        court.do(step, task_id=follow_up)
        seen.append(told())
    court.report(court.taken(follow_up), Failed("It crashed."))
    seen.append(told())
    court.do("task.rerun", task_id=follow_up)
    assert [*seen, told()] == [1, 1, 0, 1, 0]
    git(repo, "checkout", "notes.txt")
    landing(court, task_id, "task.land")
    assert (court.task(waiting)["dependsOn"], court.task(waiting)["awaitsDependencies"]) == ([task_id], False)


@pytest.mark.anywhere
@pytest.mark.parametrize("clash", ["removed from history", "binary"])
def test_a_conflict_that_leaves_no_markers_is_flagged_until_the_worker_sees_to_it(court, repo, clash):
    commit(repo, {"settings": "KEY=oops\0\n"})
    task_id = worked(court, "echo more >> settings; touch one.txt")
    git(repo, "reset", "-q", "--hard", "HEAD~1") if clash != "binary" else commit(repo, {"settings": "\0mine"})
    landing(court, task_id)
    court.use(workers.shell("git log -1 | grep -q settings"))
    evidence = court.evidence(follow_up := court.do("task.follow_up", task_id=task_id)["task"]["taskId"])
    assert ([flag["kind"] for flag in evidence["flags"]], evidence["changedFiles"]) == (
        ["unresolved-conflict"],
        ["one.txt"],
    )
    court.do("review", task_id=follow_up, decision="REWORK", reason="Resolve it")
    court.use(workers.shell("echo resolved > settings"))
    assert court.evidence(follow_up)["flags"] == []
