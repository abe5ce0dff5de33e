from pathlib import Path

import pytest
from django.conf import settings

from governance.actions import reports
from tests.support import workers
from tests.support.repos import commit, git, make_repo, write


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
    assert reports.take(second, court.runner.id) is None
    court.report(first)
    court.runner.run(second)
    assert (folder / "attempts.txt").read_text() == "1\n"


def test_without_a_folder_each_task_has_a_scratch_folder(court):
    court.use(workers.bare("""test -z "$(ls)" && touch x && echo '{"outcome": "COMPLETED", "summary": "'$PWD'"}' """))
    territory_id = court.territory("Scratch")
    folders = {court.task(court.in_review(territory_id=territory_id))["resultSummary"] for _ in range(2)}
    assert [Path(folder, "x").exists() for folder in folders] == [True, True]
