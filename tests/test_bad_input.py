"""Bad input gets a refusal with a code, never a 500, and changes nothing."""

import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stage.contract.commands import COMMANDS

ODD = [None, True, 0, -1, 1.5, 10**30, "", " ", "\0", "a\0b", "x" * 100_001, [], [[]], [None], ["\0"], {}, {"a": 1}]
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(exclude_categories=())),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@pytest.fixture
def good(court):
    """A value that each required field accepts."""
    return {
        "title": "x",
        "name": "South",
        "task_id": court.in_review(),
        "decision": "ACCEPT",
        "execution_id": court.start(court.assigned()),
        "territory_id": court.territory_id,
        "binding_id": court.worker,
        "role_type": "WORKER",
        "roles": ["WORKER"],
        "backlog": True,
        "username": "ada",
        "digest": "0",
        "token_id": "nothing",
        "extension_id": "nothing",
        "action": "nothing",
        "runner_id": court.runner.id,
    }


def send(court, name, body):
    before = court.revision()
    reply = court.ask(name, **body)
    if not reply["ok"]:
        assert reply["errorCode"].isupper()
        assert court.revision() == before
    return reply


def required(name, good):
    return {key: good[key] for key, field in COMMANDS[name].body.fields.items() if field.required}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_field_survives_every_odd_value(court, good, name):
    for key in COMMANDS[name].body.fields:
        for value in ODD:
            reply = send(court, name, required(name, good) | {key: value})
            if value in ("a\0b", "x" * 100_001, ["\0"], *([] if key in ("settings", "payload") else [{"a": 1}])):
                assert reply["errorCode"] in ("INVALID_INPUT", "INVALID_DECISION"), (key, value)
                assert key in reply["message"]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_form_field_survives_odd_text(court, good, name):
    browser, fields = court.signed_in(), COMMANDS[name].body.fields
    nested = [f"{key}.{inner}" for key in fields for inner in ("0.name", "0.hidden", "seconds", "turns", "references")]
    for key in [
        *fields,
        *(each for each in nested if each.startswith(("checks.0", "limits.s", "limits.t", "handover.r"))),
    ]:
        for text in ("", "on", "\0", "nan", "it's", "9" * 5000):
            assert browser.post(f"/do/{name}", required(name, good) | {key: text}).status_code in (200, 409), (
                key,
                text,
            )


def test_random_bodies_never_break_a_command(court, good):
    @settings(max_examples=300)
    @given(st.sampled_from(list(COMMANDS)), st.data())
    def check(name, data):
        fields = st.dictionaries(st.sampled_from(list(COMMANDS[name].body.fields)), json_values, max_size=3)
        send(court, name, required(name, good) | data.draw(fields))

    check()
    assert court.get("/api/snapshot")["tasks"]


@pytest.mark.parametrize(
    "body",
    [b"{", b"[]", b'"x"', b"null", b"\xff\xfe{\0}\0", b'{"title": "\\ud800"}', b'{"title": NaN}', b"[" * 100_000],
    ids=lambda body: repr(body[:20]),
)
def test_a_body_that_is_not_a_json_object_is_refused(court, body):
    status, reply = court.request("POST", "/api/commands/plan", body, court.headers())
    assert (status, reply["errorCode"]) == (400, "INVALID_BODY")


def test_a_body_saved_with_a_bom_is_read(court):
    body = b"\xef\xbb\xbf" + '{"title": " 修门 "}\r\n'.encode()
    assert court.request("POST", "/api/commands/plan/", body, court.headers())[1]["task"]["title"] == "修门"


def test_limits_hold_at_their_edge(court):
    court.do("plan", title="字" * 500, description="x" * 100_000)
    assert court.refusal("plan", title="字" * 501) == "INVALID_INPUT"


def test_a_misspelt_field_is_named(court):
    assert "acceptanceCriteria: is not a field" in court.ask("plan", title="x", acceptanceCriteria="y")["message"]


@pytest.mark.parametrize("text", ["nothing", "\0", "' OR 1=1 --", "é" * 3000, "%", "-1", "9" * 5000, "nan", "1e999"])
def test_odd_ids_and_queries_are_answered_with_a_code(court, text):
    text, browser = quote(text, safe=""), court.signed_in()
    status, reply = court.request("GET", f"/api/tasks/{text}", None, court.headers())
    assert (status, reply["errorCode"]) == (404, "TASK_NOT_FOUND")
    for query in ("events?since", "events?limit", "events?wait", "tasks?status", "tasks?q", "tasks?cursor", "tasks?x"):
        status, reply = court.request("GET", f"/api/{query}={text}", None, court.headers())
        assert status == 200 or (status, reply["errorCode"]) == (400, "INVALID_INPUT")
    for path in (
        f"/?done={text}&q={text}&worker={text}",
        f"/log?before={text}&target={text}",
        f"/tasks/{text}/diff?offset={text}",
        f"/tasks/new?parent={text}",
        f"/login/{text}",
        "/api/tasks/%ff",
    ):
        assert browser.get(path).status_code < 500


def test_a_search_of_many_words_is_answered(court):
    court.planned("a b")
    assert len(court.get(f"/api/tasks?q={'a+' * 250}")["results"]) == 1


def test_transport_errors_have_their_codes(court):
    def code(method, path, headers):
        status, reply = court.request(method, path, "{}", headers)
        return status, reply["errorCode"]

    assert code("POST", "/api/commands/plan", {"Authorization": f"Bearer {court.token}"}) == (
        400,
        "MISSING_CLIENT_HEADER",
    )
    assert code("POST", "/api/commands/crown", court.headers()) == (404, "UNKNOWN_COMMAND")
    assert code("GET", "/api/crown", court.headers()) == (404, "NOT_FOUND")
    assert code("DELETE", "/api/snapshot", court.headers()) == (405, "METHOD_NOT_ALLOWED")


def test_an_oversize_body_is_refused_whether_or_not_it_declares_its_size(server):
    before = server.revision()
    for size in (1_100_000, 30_000_000):
        body = json.dumps({"title": "x" * size}).encode()
        for sent in (body, iter([body[:10], body[10:]])):
            status, reply = server.request("POST", "/api/commands/plan", sent, server.headers())
            assert (status, reply["errorCode"]) == (400, "INVALID_BODY")
    assert server.revision() == before
