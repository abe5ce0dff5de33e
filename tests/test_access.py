from datetime import timedelta

import pytest
import time_machine
from django.apps import apps
from django.test import Client, override_settings
from django.utils import timezone

from governance.actions import tokens
from governance.rules.callers import AuthMode
from stage.contract.commands import COMMANDS

declarative = override_settings(KINGDOM_AUTH_MODE=AuthMode.DECLARATIVE)
PATHS = [
    "/",
    "/admin/",
    "/admin/login/",
    "/do/plan",
    "/nowhere",
    "/api/snapshot",
    "/api/events",
    "/api/tasks",
    "/api/x",
]


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer \xff"}])
def test_nothing_but_health_answers_a_stranger(court, headers):
    task_id = court.planned("A secret title")
    assert court.request("GET", "/api/health", None, headers)[0] == 200
    for path in [*PATHS, f"/api/tasks/{task_id}", *(f"/api/commands/{name}" for name in COMMANDS)]:
        for method in ("GET", "POST", "OPTIONS"):
            status, body = court.request(method, path, "{}", headers | {"X-Kingdom-Client": "x"})
            assert status == 401, (method, path)
            assert "secret" not in str(body)
            assert "Test Kingdom" not in str(body)


def test_a_token_acts_only_in_its_roles(court):
    chancellor, supervisor, worker = map(court.token_for, ["chancellor", "SUPERVISOR", "Worker"])
    task_id = court.do("plan", token=chancellor, title="x")["task"]["taskId"]
    assert court.refusal("assign", token=chancellor, task_id=task_id) == "UNAUTHORIZED_PRINCIPAL"
    assert court.refusal("plan", token=supervisor, title="x") == "UNAUTHORIZED_PRINCIPAL"
    [event] = court.do("assign", token=supervisor, task_id=task_id)["emittedEvents"]
    assert (event["actorId"], event["caller"].split()[:2]) == (court.supervisor, ["token", "supervisor"])
    for name in COMMANDS:  # with no fields, since the role is checked first
        assert court.refusal(name, token=worker) == "UNAUTHORIZED_PRINCIPAL"


def test_quoting_a_seats_session_id_proves_nothing(court):
    court.do("binding.update", binding_id=court.chancellor, session_id="s-1")
    assert (
        court.refusal("plan", token=court.token_for("WORKER"), title="x", session_id="s-1") == "UNAUTHORIZED_PRINCIPAL"
    )


@declarative
def test_in_declarative_mode_any_token_runs_the_loop_but_only_the_owner_sets_up(court):
    token = court.token_for("WORKER")
    court.do("assign", token=token, task_id=court.do("plan", token=token, title="x")["task"]["taskId"])
    assert court.refusal("binding.update", token=token, binding_id=court.worker, command=["id"]) == (
        "UNAUTHORIZED_PRINCIPAL"
    )
    assert court.refusal("territory.create", token=token, name="Mine") == "UNAUTHORIZED_PRINCIPAL"
    assert court.get("/api/snapshot")["auth"]["trustLevel"] == "local-demo"
    for path in ("/", "/admin/"):
        assert "local demo permissions" in court.signed_in().get(path).text


def test_the_territorys_supervisor_acts_else_the_callers_own_else_the_oldest(court):
    second, third = court.seat("SUPERVISOR"), court.seat("SUPERVISOR")
    governed = court.territory("South", supervisor_binding_id=second)
    own = court.token_for("SUPERVISOR", seat_id=third)

    def acting(territory_id, token=None):
        reply = court.ask("assign", token=token, task_id=court.planned(territory_id=territory_id))
        return reply["errorCode"] or reply["emittedEvents"][0]["actorId"]

    assert acting(governed) == second
    assert acting(court.territory_id, own) == third
    assert acting(court.territory_id) == court.supervisor
    assert acting(governed, own) == "UNAUTHORIZED_PRINCIPAL"


def test_nobody_judges_a_claim_that_they_made(court):
    token = court.token_for("WORKER", "SUPERVISOR", seat_id=court.worker)
    assert court.refusal("review", token=token, task_id=court.in_review(), decision="ACCEPT") == "SELF_REVIEW"


def test_a_token_ends_when_it_is_revoked_or_its_seat_is_retired(court):
    seat = court.seat("SUPERVISOR")
    named, seated = court.token_for("CHANCELLOR", name="ci"), court.token_for("SUPERVISOR", seat_id=seat)

    def statuses():
        return [court.request("GET", "/api/snapshot", None, court.headers(token))[0] for token in (named, seated)]

    assert statuses() == [200, 200]
    court.do("token.revoke", token_id="ci")
    court.do("binding.retire", binding_id=seat)
    assert statuses() == [401, 401]


def test_no_secret_is_stored_or_shown(court):
    court.use(["agent", "--key=hunter2"])
    link = tokens.issue_sign_in_link()
    stored = repr([list(model._base_manager.values()) for model in apps.get_models()]).encode()
    assert b"Test Kingdom" in stored
    assert court.token.encode() not in stored
    assert link.encode() not in stored
    admin = court.signed_in().get(f"/admin/governance/binding/{court.worker}/change/").text
    assert "hunter2" not in f"{court.get('/api/snapshot')}{admin}"


def test_a_sign_in_link_works_once_and_expires(court):
    def status_after(secret):
        return Client(HTTP_HOST="localhost").get(f"/login/{secret}", follow=True).status_code

    used, late = tokens.issue_sign_in_link(), tokens.issue_sign_in_link()
    assert [status_after(used), status_after(used)] == [200, 401]
    with time_machine.travel(timezone.now() + timedelta(hours=13)):
        assert status_after(late) == 401


def test_other_sites_are_turned_away(court):
    browser = court.signed_in(enforce_csrf_checks=True)

    def plan(**headers):
        return browser.post("/api/commands/plan", {"title": "x"}, "application/json", headers=headers).status_code

    assert browser.get("/", headers={"Host": "rebound.example"}).status_code == 400
    assert plan(X_Kingdom_Client="x", Origin="http://localhost:3000") == 403
    assert plan() == 400
    assert browser.post("/do/plan", {"title": "x"}).status_code == 403
    assert court.get("/api/tasks")["results"] == []
    assert plan(X_Kingdom_Client="x", Origin="http://localhost") == 200
    assert "default-src 'self'" in browser.get("/")["Content-Security-Policy"]


@override_settings(CORS_ALLOWED_ORIGINS=["https://tools.example"])
def test_a_listed_origin_may_call_with_a_token_but_not_with_cookies(court):
    asked = {"Origin": "https://tools.example", "Access-Control-Request-Method": "POST"}
    answer = Client(HTTP_HOST="localhost").options("/api/commands/plan", headers=asked)
    assert answer["Access-Control-Allow-Origin"] == "https://tools.example"
    assert "Access-Control-Allow-Credentials" not in answer
