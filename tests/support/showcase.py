"""A kingdom with something in every state, to look at. Its workers are scripts."""

from tests.support import workers
from tests.support.corpus import NO_ADD_TEST
from tests.support.machine import eventually
from tests.support.projects import FIX, PROJECTS, append
from tests.support.repos import commit, make_repo

SUMMARY = "`add` subtracted its arguments. It now adds them, and **all tests pass**."


def fill(server, folder):
    repo = make_repo(folder / "calculator", PROJECTS["unittest"].files)
    checks = [{"name": "tests", "command": "python -m unittest"}]
    server.furnish(workers.shell(), repo, checks=checks, name="Calculator")
    server.do("binding.update", binding_id=server.worker, role_name="Gawain")
    docs = server.territory("Handbook", make_repo(folder / "handbook"))
    seats = {
        name: server.seat("WORKER", role_name=name, command=["true"]) for name in ("Percival", "Bedivere", "Tristan")
    }
    seats["Gawain"], made = server.worker, {}

    def run(title, script, worker="Gawain", territory=server.territory_id, wait=True, summary=SUMMARY, **fields):
        server.do(
            "binding.update",
            binding_id=seats[worker],
            command=workers.shell(script, summary=summary, risks=["Floats are untested."]),
        )
        made[title] = task_id = server.assigned(title, seats[worker], territory_id=territory, **fields)
        if not wait:
            return server.start(task_id), server.await_state(task_id, "RUNNING")
        return server.attempt(task_id)["status"] == "REVIEW" and server.await_evidence(task_id)

    def judge(title, decision, reason=None):
        server.do("review", task_id=made[title], decision=decision, reason=reason)

    brief = {
        "description": "`add(2, 3)` gives -1.\n\nIt came in with the last refactoring.",
        "acceptance_criteria": "- `add` adds\n- No test is weakened",
    }
    run("Adding two numbers gives the wrong sum", append("calc.py", "# Checked by hand."), **brief)
    judge("Adding two numbers gives the wrong sum", "REWORK", "Nothing is fixed. Run the tests.")
    server.use(
        workers.shell(
            append("calc.py", 'def triple(a):\n    """Three times as much."""\n    return a * 3'),
            summary=SUMMARY,
            artifacts=["calc.py"],
        )
    )
    server.attempt(made["Adding two numbers gives the wrong sum"])
    run("Make the test suite green", NO_ADD_TEST.replace("tests/", ""), "Percival", summary="The suite is green again.")
    run("Support negative numbers", FIX, "Bedivere", summary="Negative numbers work now.")
    for title in ("Write the install guide", "Explain the release steps"):
        run(title, append("README.md", title), "Tristan", docs, summary="Written.")
    for title in ("Write the install guide", "Explain the release steps"):
        judge(title, "ACCEPT")
    eventually(lambda: server.task(made["Explain the release steps"])["landing"]["state"] == "blocked")
    run("Port the parser to Rust", "echo cargo: command not found >&2; exit 1")
    run("Cache the parsed expressions", "echo Reading calc.py; echo Running python -m unittest; sleep 600", wait=False)
    paused, _ = run("Translate the handbook 手册", "sleep 600", "Percival", docs, wait=False)
    server.do("execution.pause", execution_id=paused)
    run("Add a glossary", "touch glossary.md", "Tristan", docs, summary="Added.")
    judge("Add a glossary", "REWORK", "It is empty.")
    commit(repo, {"notes.txt": ""})
    for title in ("Show the history of results", "Division by zero needs a clear message"):
        made[title] = server.planned(title, territory_id=server.territory_id)
    made["full"] = server.assigned(
        "Rotate the deploy keys", seats["Gawain"], territory_id=docs, permission="danger-full-access", **brief
    )
    server.planned("Try a plugin system", territory_id=server.territory_id, backlog=True)

    made["nightly"] = nightly = server.planned(
        "Update the dependencies", territory_id=server.territory_id, tags=["upkeep", "依赖"]
    )
    server.do("schedule.set", task_id=nightly, cron="30 3 * * MON-FRI", time_zone="Europe/Berlin")
    made["tree"] = tree = server.planned("Release 2.0", territory_id=server.territory_id, tags=["release"])
    notes = server.planned(
        "Write the release notes", parent_task_id=tree, depends_on=[made["Support negative numbers"]]
    )
    server.planned(
        "Tag and publish", parent_task_id=tree, depends_on=[notes, server.planned("改版本号", parent_task_id=tree)]
    )
    server.do("task.archive", task_id=server.planned("Support Roman numerals", territory_id=server.territory_id))
    return made


def pages(server, made):
    wrong = made["Adding two numbers gives the wrong sum"]
    return {
        "desk": f"/tasks/{wrong}/review/2",
        "suspect": f"/tasks/{made['Make the test suite green']}/review/1",
        "task": f"/tasks/{wrong}",
        "running": f"/tasks/{made['Cache the parsed expressions']}",
        "blocked": f"/tasks/{made['Explain the release steps']}",
        "confirm": f"/tasks/{made['full']}",
        "tree": f"/tasks/{made['tree']}",
        "template": f"/tasks/{made['nightly']}",
        "schedule": f"/tasks/{made['nightly']}/schedule",
        "edit": f"/tasks/{made['full']}/edit",
        "territory": f"/settings/territories/{server.territory_id}",
    }


ALWAYS = {
    "home": "/",
    "review": "/review",
    "new": "/tasks/new",
    "insights": "/insights",
    "log": "/log",
    "schedules": "/schedules",
    "archive": "/archive",
    "territories": "/settings",
    **{
        name: f"/settings/{name}"
        for name in ("seats", "people", "tokens", "machine", "runners", "extensions", "import")
    },
    "account": "/account",
    "missing": "/tasks/nothing",
}
