"""The schema is whole, and nothing that is sent by it gets a 500 or a reply outside it."""

import pytest
import schemathesis
from django.core.wsgi import get_wsgi_application
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from governance.actions import tokens
from governance.importers.intake import bring_in
from governance.rules.callers import COMMAND_LINE
from governance.rules.states import Role
from stage.contract.commands import COMMANDS
from tests.support import workers
from tests.support.originals import kingdom_db

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_the_schema_is_valid_and_has_every_command(court):
    document = court.get("/api/schema")
    validate_schema(document)
    assert {f"/api/commands/{name}" for name in COMMANDS} < document["paths"].keys()
    assert not GENERATOR_STATS


@pytest.fixture
def real_values(bare_court, repo, tmp_path):
    """A ledger with something of every kind, and its ids by the names of the fields that take them."""
    check = {"name": "unit", "command": "echo 'Ran 2 tests'; echo OK"}
    court = bare_court.furnish(
        workers.shell("echo said; touch conftest.py"), repo, checks=[check, {**check, "name": "exam", "hidden": True}]
    )
    root = court.assigned(
        tags=[{"name": "a", "prompt_prefix": "b"}], handover={"references": ["c"]}, limits={"turns": 2}
    )
    court.planned(parent_task_id=root)
    court.start(root)
    court.work_off()
    court.do(
        "review",
        task_id=court.get(f"/api/tasks?parent_id={root}")["results"][0]["taskId"],
        decision="ACCEPT",
        reason="Fine",
    )
    court.do("schedule.set", task_id=(template := court.planned()), cron="0 9 * * *")
    court.start(template)
    kingdom_db(tmp_path / "old.db")
    bring_in(COMMAND_LINE, tmp_path / "old.db")
    tasks = court.get("/api/tasks")["results"]
    return {
        "task_id": [task["taskId"] for task in tasks],
        "execution_id": [task["latestExecution"]["executionId"] for task in tasks if task["latestExecution"]],
        "territory_id": [court.territory_id],
        **dict.fromkeys(["binding_id", "worker_binding_id"], (court.worker,)),
        "cron": ["0 9 * * MON"],
    }


def test_schemathesis_finds_no_500_and_no_reply_outside_the_schema(bare_court, real_values):
    court, answered = bare_court, set()
    schema = schemathesis.openapi.from_dict(court.get("/api/schema"))
    schema.app = get_wsgi_application()
    headers = {"Host": "localhost", "X-Kingdom-Client": "tests"}
    operations = sorted((each.ok() for each in schema.get_all_operations()), key=lambda each: each.method)

    def send(case):
        response = case.call_and_validate(base_url="http://localhost", headers=headers | court.headers(), checks=CHECKS)
        if case.operation.path.endswith("token.revoke"):  # it may have hit its own
            court.token = tokens.create(COMMAND_LINE, roles=[Role.OWNER]).secret
        answered.add((case.operation.path, response.status_code))

    for operation in operations:
        reads = operation.method == "get"
        for name in [each.name for each in operation.path_parameters] if reads else ():
            for value in real_values[name]:
                send(operation.Case(path_parameters={name: value}))

        @settings(max_examples=10, phases=[Phase.generate])
        @given(st.one_of(*(operation.as_strategy(mode) for mode in schemathesis.GenerationMode)), st.data())
        def check(case, data):
            for part in (case.path_parameters, case.query, case.body):
                for name in sorted(real_values.keys() & part.keys()) if isinstance(part, dict) else ():
                    part[name] = data.draw(st.sampled_from([*real_values[name] * 2, part[name]]))
            send(case)

        check()
    unread = {each.path for each in operations if each.method == "get"} - {
        path for path, code in answered if code == 200
    }
    assert unread <= {"/api/schedules/preview"}
    assert sum(path.startswith("/api/commands") and code == 200 for path, code in answered) > 10


@pytest.mark.anywhere
def test_the_reading_page_is_served_locally(page, server):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(server.link)
    page.goto(f"{server.url}/api/docs")
    page.get_by_text("For the Chancellor").first.click()
    expect(page.locator(".opblock-body")).to_contain_text("acceptance_criteria")
    assert all(url.startswith((server.url, "data:")) for url in asked)
