from pathlib import Path

import pytest
from django.conf import settings
from django.test import override_settings

from governance.runtime.tidying import tidy
from tests.support import workers
from tests.support.repos import commit, git, make_repo, write

pytestmark = pytest.mark.anywhere


@pytest.fixture
def court(bare_court, repo):
    return bare_court.furnish(workers.shell('echo "$KINGDOM_ATTEMPT" >> attempts.txt'), repo)


def files_on(repo, task):
    return git(repo, "-c", "core.quotePath=false", "ls-tree", "-r", "--name-only", task["branch"]).splitlines()


def test_attempts_build_on_each_other_on_the_tasks_own_branch(court, repo):
    base = git(repo, "rev-parse", "main")
    write(repo, {"README.md": "unsaved\n", "notes.txt": "mine\n"})
    task_id = court.in_review()
    court.do("review", task_id=task_id, decision="REWORK", reason="again")
    task = court.attempt(task_id)

    assert git(repo, "show", f"{task['branch']}:attempts.txt") == "1\n2"
    assert git(repo, "rev-parse", task["branch"]) == task["latestClaim"]["commit"]
    assert git(repo, "rev-parse", f"{task['branch']}~2", "HEAD").split() == [base, base]
    assert git(repo, "status", "--short").split() == ["M", "README.md", "??", "notes.txt"]


def test_tasks_with_one_title_get_separate_branches(court, repo):
    tasks = [court.task(court.in_review("修门 --force ../x")) for _ in range(2)]
    assert [git(repo, "show", f"{task['branch']}:attempts.txt") for task in tasks] == ["1", "1"]
    assert tasks[0]["branch"] != tasks[1]["branch"]


def test_the_work_of_a_crashed_worker_is_saved_and_can_be_continued(court, repo):
    court.use(workers.bare("echo half > 半.txt; rm README.md; exit 1"))
    failed = court.attempt(court.assigned())
    court.use(workers.shell("echo rest > rest.txt"))
    continued = court.do("task.rerun", task_id=failed["taskId"], from_branch=True)["task"]["taskId"]
    fresh = court.do("task.rerun", task_id=failed["taskId"])["task"]["taskId"]
    assert files_on(repo, court.attempt(continued)) == ["rest.txt", "半.txt"]
    assert files_on(repo, court.attempt(fresh)) == ["README.md", "rest.txt"]


def test_the_host_commits_without_hooks_signing_or_an_identity(court, repo, tmp_path):
    for hook in ("pre-commit", "post-checkout", "reference-transaction", "post-index-change"):
        write(repo, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch {tmp_path}/hooked; exit 1\n"})
        (repo / ".git/hooks" / hook).chmod(0o755)
    git(repo, "config", "commit.gpgSign", "true")
    assert "attempts.txt" in files_on(repo, court.task(court.in_review()))
    assert not (tmp_path / "hooked").exists()


def test_a_repository_that_the_worker_made_is_saved_as_files(court, repo):
    court.use(workers.shell("git init -q tool; git init -q tool/inner; echo x > tool/inner/main.rs"))
    assert "tool/inner/main.rs" in files_on(repo, court.task(court.in_review()))


def test_a_territory_in_a_subfolder_works_there(court, repo):
    commit(repo, {"apps/网 站/index.html": "hi"})
    territory_id = court.territory("Site", repo / "apps/网 站")
    assert "apps/网 站/attempts.txt" in files_on(repo, court.task(court.in_review(territory_id=territory_id)))


def test_a_worktree_that_git_forgot_is_made_again_and_its_files_are_kept(court, repo):
    task_id = court.in_review()
    court.do("review", task_id=task_id, decision="REWORK", reason="again")
    root = settings.KINGDOM_HOME / "workspaces" / task_id
    write(root, {"tree/unsaved.txt": "precious"})
    (repo / ".git/worktrees").rename(repo / ".git/lost")
    court.in_review("Another task takes the worktree's name")

    assert git(repo, "show", f"{court.attempt(task_id)['branch']}:attempts.txt") == "1\n2"
    assert [path.read_text() for path in settings.KINGDOM_HOME.glob(f"set-aside/{task_id}/*/unsaved.txt")] == [
        "precious"
    ]


def test_a_repository_with_no_commit_is_not_the_workers_fault(court, tmp_path):
    git(tmp_path, "init", "-q", "empty")
    task = court.attempt(court.assigned(territory_id=court.territory("Empty", tmp_path / "empty")))
    assert (task["status"], task["latestExecution"]["state"]) == ("RUNNING", "ABORTED")
    assert "no commit" in task["latestExecution"]["detail"]


def test_a_plain_folder_is_worked_in_place_one_execution_at_a_time(court, tmp_path):
    folder = make_repo(tmp_path / "dotfiles") / "untracked"
    folder.mkdir()
    territory_id = court.territory("Plain", folder)
    first = court.taken(court.assigned(territory_id=territory_id))
    second = court.start(court.assigned(territory_id=territory_id))
    assert court.take(second) == []
    court.report(first)
    court.runner.run(second)
    assert (folder / "attempts.txt").read_text() == "1\n"


def test_without_a_folder_each_task_has_a_scratch_folder(court):
    court.use(workers.bare("""test -z "$(ls)" && touch x && echo '{"outcome": "COMPLETED", "summary": "'$PWD'"}' """))
    territory_id = court.territory("Scratch")
    folders = {court.task(court.in_review(territory_id=territory_id))["resultSummary"] for _ in range(2)}
    assert [Path(folder, "x").exists() for folder in folders] == [True, True]


def test_set_up_runs_once_and_neither_it_nor_carried_files_are_committed(court, repo):
    commit(repo, {".gitignore": ".env\n"})
    write(repo, {".env": "\ufeffAPI_KEY='hunter2-hunter2'\r\nPORT=3000\r\n", "certs/a.pem": "pem"})
    court.do(
        "territory.update", territory_id=court.territory_id, setup="echo ran >> built.txt", carry=[".env", "cert*"]
    )
    court.use(workers.shell("cat .env built.txt certs/a.pem; echo; rm -f .gitignore"))
    court.do("review", task_id=(task_id := court.in_review()), decision="REWORK", reason="again")
    assert files_on(repo, court.attempt(task_id)) == ["README.md"]
    assert "API_KEY='[secret]'\r\nPORT=3000\r\nran\npem" in court.transcript(task_id)[-1][1]


@pytest.mark.parametrize("pattern", ["../secrets", "/etc/passwd", ".", "a**b"])
def test_only_files_inside_the_territory_can_be_carried(court, pattern):
    assert court.refusal("territory.update", territory_id=court.territory_id, carry=[pattern]) == "INVALID_INPUT"


def test_a_failed_set_up_is_not_the_workers_fault(court):
    court.do("territory.update", territory_id=court.territory_id, setup="echo no such package >&2; exit 7")
    task = court.attempt(court.assigned())
    assert (task["status"], task["latestExecution"]["state"]) == ("RUNNING", "ABORTED")
    assert "setup command failed with status 7. no such package" in task["latestExecution"]["detail"]


@override_settings(KINGDOM_KEEP_WORKTREES=1)
def test_tidying_bounds_the_worktrees_and_loses_no_work(court, repo):
    def tree(task_id):
        return settings.KINGDOM_HOME / "workspaces" / task_id / "tree"

    tasks = done, old, running, recent = [court.in_review() for _ in range(4)]
    court.do("review", task_id=done, decision="ACCEPT")
    for task_id in (old, running):
        court.do("review", task_id=task_id, decision="REWORK", reason="again")
    court.taken(running)
    write(tree(old), {"left by a crash.txt": "precious"})

    tidy()

    assert [task_id for task_id in tasks if tree(task_id).exists()] == [running, recent]
    assert len(git(repo, "worktree", "list").splitlines()) == 3
    assert files_on(repo, court.task(done)) == ["README.md", "attempts.txt"]
    assert files_on(repo, task := court.attempt(old)) == ["README.md", "attempts.txt", "left by a crash.txt"]
    assert git(repo, "show", f"{task['branch']}:attempts.txt") == "1\n2"


def test_tidying_keeps_what_has_no_branch(court, repo, tmp_path):
    in_scratch = court.in_review(territory_id=court.territory("Scratch"))
    in_repo = court.in_review(territory_id=court.territory_id)
    for task_id in (in_scratch, in_repo):
        court.do("review", task_id=task_id, decision="ACCEPT")
    repo.rename(tmp_path / "moved")
    tidy()
    for folder in (f"scratch/{in_scratch}", f"workspaces/{in_repo}/tree"):
        assert (settings.KINGDOM_HOME / folder / "attempts.txt").exists()


def test_submodules_are_filled_from_the_users_copies_and_edits_to_them_are_set_aside(court, repo, tmp_path):
    library = make_repo(tmp_path / "library", {"lib.txt": "shared\n"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "vendor/lib")
    commit(repo, {})
    court.use(workers.shell("cp vendor/lib/lib.txt seen.txt; echo edit >> vendor/lib/lib.txt"))
    task = court.do("review", task_id=court.in_review(), decision="ACCEPT")["task"]
    tidy()
    assert git(repo, "show", f"{task['branch']}:seen.txt") == "shared"
    assert [path.read_text() for path in settings.KINGDOM_HOME.glob(f"set-aside/{task['taskId']}/*/lib.txt")] == [
        "shared\nedit\n"
    ]


def test_bytecode_is_never_committed_even_where_some_is_tracked(court, repo):
    commit(repo, {"__pycache__/old.pyc": "old"})
    court.use(workers.shell("echo new | tee __pycache__/old.pyc __pycache__/new.pyc work.py"))
    assert court.task(court.in_review())["latestClaim"]["evidence"]["changedFiles"] == ["work.py"]


@pytest.mark.parametrize("change", ["git init", "another folder", "no repository"])
def test_a_started_task_goes_on_when_its_territory_gets_another_history(bare_court, tmp_path, change):
    write(folder := tmp_path / "folder", {"a": "1"})
    if change == "no repository":
        make_repo(folder)
    court = bare_court.furnish(workers.shell("touch $KINGDOM_ATTEMPT"), folder, checks=[{"name": "a", "command": "ls"}])
    court.evidence(task_id := court.assigned())
    court.do("review", task_id=task_id, decision="REWORK", reason="More")
    if change == "git init":
        make_repo(folder)
    else:
        write(folder := tmp_path / "other", {"b": "1"})
    court.do("territory.update", territory_id=court.territory_id, workspace_path=str(folder))
    evidence = court.evidence(task_id)
    assert ([flag["kind"] for flag in evidence["flags"]], evidence["changedFiles"]) == (["new-history"], ["2"])
    assert (
        "folder changed"
        in court.request("GET", f"/api/tasks/{task_id}/diff?since=1", "", court.headers())[1]["message"]
    )
    assert bool(court.task(task_id)["branch"]) == (change == "git init")


def test_an_edit_outside_a_sparse_checkout_is_saved(court, repo):
    commit(repo, {"in/a": "1", "out/b": "1"})
    git(repo, "sparse-checkout", "set", "in")
    court.use(workers.shell("mkdir -p out; echo 2 > out/b"))
    assert court.task(court.in_review())["latestClaim"]["evidence"]["changedFiles"] == ["out/b"]


def test_what_the_set_up_does_to_tracked_files_is_not_work_until_the_worker_changes_them(court, repo):
    commit(repo, {"lock": "1", "old": "1", "both": "1"})
    court.use(workers.shell("echo 3 >> both"))
    task_id = court.assigned()
    for ending in ("exit 1", "true"):
        setup = f"echo 2 | tee -a lock both built; rm -f old; {ending}"
        court.do("territory.update", territory_id=court.territory_id, setup=setup)
        task = court.attempt(task_id)
    assert task["latestClaim"]["evidence"]["changedFiles"] == ["both"]


@override_settings(KINGDOM_KEEP_WORKTREES=0)
def test_a_branch_that_the_user_has_checked_out_is_left_alone(court, repo):
    task = court.do("review", task_id=court.in_review(), decision="REWORK", reason="Again")["task"]
    tidy()
    git(repo, "switch", "-q", task["branch"])
    assert f"checked out in {repo}" in court.attempt(task["taskId"])["latestExecution"]["detail"]
    assert git(repo, "status", "--short") == ""
    git(repo, "switch", "-q", "main")
    assert court.attempt(task["taskId"])["status"] == "REVIEW"


@pytest.mark.parametrize("place", ["folder", "remote"])
def test_a_run_from_the_branch_has_what_a_crash_left_unsaved(court, repo, place):
    if place == "remote":
        court.do("territory.update", territory_id=court.territory_id, workspace_path=None, remote=f"file://{repo}")
    court.do("review", task_id=(task_id := court.in_review()), decision="REWORK", reason="Again")
    write(settings.KINGDOM_HOME / "workspaces" / task_id, {"tree/unsaved.txt": "precious"})
    court.do("task.abandon", task_id=task_id)
    copy = court.do("task.rerun", task_id=task_id, from_branch=True)["task"]["taskId"]
    assert "unsaved.txt" in files_on(repo, court.attempt(copy))
