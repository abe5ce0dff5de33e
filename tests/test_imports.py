"""Importing from the two originals, and Kingdom's own export."""

import codecs
import json
import os
import pty
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from io import BytesIO

import pytest
from django.db import IntegrityError
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from governance import audit
from governance.actions import tokens
from governance.importers import export
from governance.importers.intake import bring_in
from governance.models import Event, Extension, Task, Token
from governance.rules.callers import COMMAND_LINE
from governance.rules.errors import Refusal
from governance.rules.states import Role
from tests.support import workers
from tests.support.court import Court
from tests.support.originals import STORIES, OldKingdom, card, kingdom_db, ledger
from tests.test_bad_input import json_values
from tests.test_one_door import sql

DAILY = {"enabled": True, "cron": "0 9 * * *", "nextRunAt": 1790100000000}
BOARD = ledger(
    card("child", "running", None, parentId="root", workspaceId="elsewhere"),
    card(
        "root",
        "running",
        "failed",
        None,
        workspaceId="garden",
        mode="careful",
        tags=[{"name": "固件", "promptPrefix": "Gently"}],
    ),
    card("by-hand", "done"),
    card("nightly", "done", "succeeded", schedule=DAILY),
    card(
        "bold",
        permission="read-only",
        permissionConfirmedAt=1,
        handover={"permission": "danger-full-access", "references": ["a.md"]},
    ),
    card("../odd id", "backlog", goalRun=False, integrations={"tracker": {"ticket": "WX-1"}}, colour="teal"),
    card("shelved", "failed", "failed", archivedAt=1790000070000, schedule={"enabled": False, "cron": "often"}),
)


def saved(tmp_path, document, name="ledger-v2.json"):
    (tmp_path / name).write_text(json.dumps(document, indent=2))
    return tmp_path / name


def imported(path, **options):
    return bring_in(COMMAND_LINE, path, **options)


def told(report):
    return "\n".join(f"{words} {note.examples}" for words, note in report.notes.items())


def everything(court):
    tasks = court.get("/api/tasks?archived=any")["results"]
    return [court.detail(task["taskId"]) | {"revision": 0} for task in tasks]


def opens_every_page(court):
    browser = court.signed_in()
    paths = ["/", "/log", "/insights", "/schedules", "/archive", "/settings/seats", "/settings/machine"]
    for detail in everything(court):
        task_id = detail["task"]["taskId"]
        paths += [f"/tasks/{task_id}{page}" for page in ("", "/edit", "/schedule")]
        paths += [f"/tasks/{task_id}/review/{claim['attemptNo']}" for claim in detail["claims"]]
    return {browser.get(path).status_code for path in paths} == {200}


@pytest.mark.parametrize("old", [True, False], ids=["0.2", "0.3"])
def test_a_database_keeps_its_identity_ids_order_and_history_in_an_empty_home(wipe, tmp_path, repo, old):
    source = kingdom_db(path := tmp_path / "kingdom.db", old=old, folder=repo)
    imported(path)
    court = Court()
    snapshot = court.get("/api/snapshot")
    assert (snapshot["kingdom"]["kingdomId"], snapshot["territories"][0]["branch"]) == (source.id, "main")
    assert [(task["taskId"], task["status"]) for task in snapshot["tasks"]] == [
        (source.tasks[title], status) for title, status, _ in STORIES
    ]
    with closing(sqlite3.connect(path)) as db:
        theirs = db.execute("SELECT rowid, event_id, target_id FROM events").fetchall()
    ours = court.get("/api/events")["events"]
    assert [(each["seq"], each["eventId"], each["targetId"]) for each in ours[: len(theirs)]] == theirs
    done = court.detail(source.tasks["修理城门"])
    assert [(each["decision"], each["reason"]) for each in done["reviews"]] == [
        ("REWORK", "缺少测试"),
        ("ACCEPT", None),
    ]
    assert (done["task"]["importedAs"], done["task"]["latestClaim"]["evidence"]["verdict"]) == ("DONE", "unverified")
    assert snapshot["liveExecutions"] == []
    assert [each["payload"].get("reason") for each in ours].count("reclaimed-on-load") == (not old)
    assert "Round 1 is done" in court.signed_in().get(f"/tasks/{source.tasks['Sent back']}").text
    assert opens_every_page(court)

    court.worker = source.seats["WORKER"]
    court.use(workers.shell("cat"), runtime_type="command")
    assert court.attempt(source.tasks["Sent back"])["attemptCount"] == 2
    assert "缺少测试" in dict(court.transcript(source.tasks["Sent back"]))["prompt"]
    court.do("review", task_id=source.tasks["Café <b>menu</b>"], decision="ACCEPT")
    with pytest.raises(IntegrityError):
        sql("UPDATE governance_task SET status = 'DONE'")


def test_a_kingdom_in_use_keeps_its_owner_and_a_second_import_adds_only_what_is_new(court, tmp_path):
    mine, source = court.in_review(), OldKingdom(path := tmp_path / "kingdom.db", folder="D:\\work")
    first = source.task("First", "CREATED", [])
    source.db.commit()
    assert "Set these territories' folders" in told(imported(path))
    snapshot = court.get("/api/snapshot")
    assert [each["name"] for each in snapshot["territories"]] == ["North", "North (2)"]
    assert [seat["roleName"] for seat in snapshot["bindings"] if seat["roleType"] == "OWNER"] == ["Owner-tester"]
    assert (imported(path).added, court.revision()) == ({}, snapshot["revision"])

    source.event("TASK_ASSIGNED", "SUPERVISOR", "task", first)
    second = source.task("Second", "DONE", ["ACCEPT"])
    source.close()
    assert "Newer events" in told(imported(path))
    assert [task["taskId"] for task in court.get("/api/snapshot")["tasks"]] == [mine, first, second]
    assert [event["type"] for event in court.detail(first)["relatedEvents"]] == ["TASK_PLANNED"]


def test_a_board_arrives_in_its_columns_and_nothing_of_it_runs_by_itself(court, tmp_path):
    report = imported(saved(tmp_path, BOARD))
    child, root, by_hand, nightly, bold, odd, shelved = everything(court)
    lanes = list(Task.objects.order_by("created_seq").values_list("lane", flat=True))
    assert lanes == ["running", "running", "done", "done", "todo", "backlog", "archived"]
    assert (child["task"]["parentTaskId"], child["territory"]["territoryId"]) == ("root", "garden")
    assert [run["state"] for run in root["executions"]] == ["FAILED", "ABORTED"]
    assert (root["assignedBinding"]["roleName"], court.get("/api/tasks?tag=固件")["results"]) == (
        "careful",
        [root["task"]],
    )
    for done in (by_hand, nightly):
        assert (done["task"]["importedAs"], done["reviews"], done["claims"]) == ("DONE", [], [])
    schedule = nightly["task"]["schedule"]
    assert (schedule["enabled"], schedule["nextRunAt"], schedule["timeZone"]) == (False, None, "Asia/Shanghai")
    assert (bold["permission"]["level"], bold["permission"]["needsConfirmation"]) == ("danger-full-access", True)
    assert (odd["task"]["goalRun"], odd["integrations"]) == (False, {"tracker": {"ticket": "WX-1"}})
    assert odd["relatedEvents"][0]["payload"]["kept"] == {"id": "../odd id", "colour": "teal"}
    assert shelved["task"]["schedule"]["cron"] == "often"
    assert all(word in told(report) for word in ("colour", "permissionConfirmedAt", "malformed rule", "new ids"))
    assert opens_every_page(court)
    assert imported(tmp_path / "ledger-v2.json").added == {}

    court.worker = nightly["assignedBinding"]["bindingId"]
    court.use(workers.shell(), runtime_type="command")
    court.do("schedule.set", task_id="nightly", enabled=True)
    assert court.attempt("nightly")["schedule"]["lastTaskId"]


def test_old_and_later_boards_are_read_by_their_own_rules(court, tmp_path):
    rule = {"enabled": True, "cron": "30 6 */2 * 1"}
    report = imported(saved(tmp_path, [card("a", schedule=rule), card("a", title="Twin"), None, card("b", "verified")]))
    assert all(words in told(report) for words in ("mean something else", "no time zone", "same id", "unknown status"))
    once = card("c", schedule={"enabled": True, "mode": "once", "at": 1}, attachments=[{}])
    report = imported(saved(tmp_path, ledger(once, card("d", parentId="e"), card("e", parentId="d"), schema=6)))
    assert all(words in told(report) for words in ("no cron rule", "attachments", "stand alone"))
    assert [court.task(each)["goalRun"] for each in "ac"] == [True, False]


def test_a_file_as_people_save_it_gives_the_same_result(court, wipe, tmp_path):
    text = json.dumps(BOARD, indent=2, ensure_ascii=False)
    results = []
    for raw in (text.encode(), codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(), text.encode("utf-16")):
        wipe()
        (tmp_path / "副本 (1).txt").write_bytes(raw)
        results.append((imported(tmp_path / "副本 (1).txt"), list(Task.objects.values("id", "title", "lane", "tags"))))
    assert results[0] == results[1] == results[2]
    imported(saved(tmp_path, [card("half", title="Cut \ud83d", prompt="a\0b")]))
    assert Task.objects.get(pk="half").title == "Cut \ufffd"


def test_a_database_is_read_with_its_wal_and_is_never_written(court, tmp_path):
    source = OldKingdom(path := tmp_path / "kingdom.db")
    source.db.commit()
    source.db.execute("PRAGMA journal_mode = WAL")
    task_id = source.task("Only in the log", "CREATED", [])
    source.db.commit()
    (copy := tmp_path / "copy").mkdir()
    for suffix in ("", "-wal"):
        shutil.copy(f"{path}{suffix}", copy / f"other.bin{suffix}")
    before = {part: part.read_bytes() for part in copy.iterdir()}
    imported(copy / "other.bin")
    assert court.task(task_id)["title"] == "Only in the log"
    assert {part: part.read_bytes() for part in copy.iterdir()} == before


def exported():
    export.write(file := BytesIO())
    return file.getvalue()


def test_a_cut_foreign_or_newer_file_is_refused_with_the_cause_and_changes_nothing(court, wipe, tmp_path):
    def database(*statements):
        (path := tmp_path / "made.db").unlink(missing_ok=True)
        kingdom_db(path)
        with closing(sqlite3.connect(path)) as db:
            db.executescript(";".join(statements))
        return path.read_bytes()

    court.do("review", task_id=court.in_review(), decision="REWORK", reason="No")
    own = exported()
    wipe()
    before = Court().revision()
    for raw, cause in [
        (database()[:20_000], "cut or damaged"),
        (database("DROP TABLE tasks"), "not dsh-kingdom's"),
        (database("UPDATE kingdoms SET schema_version = 2"), "newer dsh-kingdom"),
        (database("UPDATE tasks SET status = 'PARKED' WHERE title = 'Not started'"), "PARKED"),
        (database("UPDATE tasks SET parent_task_id = task_id"), "in a circle"),
        (database("UPDATE tasks SET task_id = '../up' WHERE title = 'Not started'"), "no id may have"),
        (database("DELETE FROM territories"), "not there"),
        (json.dumps(BOARD).encode()[:-9], "cut or not JSON"),
        (json.dumps(ledger(schema=7)).encode(), "newer dsh-task-board"),
        (json.dumps(ledger(schema="4")).encode(), "schemaVersion"),
        (b'{"name": "left-pad"}', "neither a ledger"),
        (b'[{"name": "Ada"}]', "Nothing in this file is a task"),
        (b"[" * 100_000, "cut or damaged"),
        (b"", "cut or not JSON"),
        (own[: own.rindex(b'["Review"')], "of its"),
        (own.replace(b'"version":', b'"version":9'), "newer Kingdom"),
        (own.replace(b'"status":"RUNNING"', b'"status":"DONE"'), "neither an ACCEPT nor an import"),
    ]:
        (tmp_path / "file").write_bytes(raw)
        with pytest.raises(Refusal, match=cause):
            imported(tmp_path / "file")
        assert (Event.objects.revision(), Task.objects.count()) == (before, 0)
    assert imported(saved(tmp_path, BOARD), dry_run=True).added["Task"] == 7
    assert (Event.objects.revision(), Task.objects.count()) == (before, 0)
    with pytest.raises(IntegrityError):
        sql("DELETE FROM governance_event")


def test_any_value_under_any_key_of_a_board_is_imported_or_refused(court, tmp_path):
    keys = [*card("x"), "parentId", "schedule", "handover", "tags", "integrations", "mode", "workspaceId", "archivedAt"]
    inner = st.dictionaries(
        st.sampled_from(["cron", "timeZone", "permission", "references", "name", "id"]), json_values
    )
    ids = iter(range(10_000))

    @settings(max_examples=60)
    @given(st.dictionaries(st.sampled_from(keys), json_values | inner | st.lists(inner, max_size=2), max_size=4))
    def check(odd):
        assert imported(saved(tmp_path, [card(f"odd-{next(ids)}") | odd, card(f"good-{next(ids)}")])).added["Task"]

    check()
    assert court.signed_in().get("/").status_code == 200
    assert court.get("/api/snapshot")["tasks"]


def test_export_then_import_loses_nothing(bare_court, wipe, tmp_path, repo):
    court = bare_court.furnish(
        workers.shell("echo said; date +%N > made"), repo, checks=[{"name": "a", "command": "echo ran"}]
    )
    court.signed_in().post(
        "/do/person.add", {"username": "ada", "password": "correct horse battery", "roles": "SUPERVISOR"}
    )
    root = court.assigned(tags=["bug"])
    needed, _ = court.planned(), court.planned(parent_task_id=root)
    court.start(root)
    court.work_off()
    court.do("task.accept_tree", task_id=root)
    court.work_off()
    court.do("schedule.set", task_id=(template := court.planned(depends_on=[needed])), cron="0 9 * * *", enabled=False)
    court.do("task.settle", task_id=court.do("start", task_id=template)["task"]["taskId"])
    court.do("task.delete", task_id=court.planned())
    Extension.objects.create(pk="acme.tracker")
    imported(saved(tmp_path, [card("old", "done", integrations={"tracker": {"a": 1}})]))
    before, views, transcript = exported(), everything(court), court.transcript(root)
    (tmp_path / "export").write_bytes(codecs.BOM_UTF8 + before.replace(b"\n", b"\r\n"))

    wipe()
    assert imported(tmp_path / "export").notes == {}
    assert (everything(court), court.transcript(root)) == (views, transcript)
    lines = exported().splitlines()
    assert [line for line in lines[1:] if line not in before.splitlines()] == [
        line for line in lines if b"IMPORT_COMPLETED" in line
    ][1:]
    assert len(lines) == len(before.splitlines()) + 1
    assert imported(tmp_path / "export").added == {}


def test_an_export_of_a_busy_kingdom_arrives_at_rest(bare_court, wipe, tmp_path, repo):
    court = bare_court.furnish(workers.shell("touch made"), repo)
    court.do("review", task_id=(landing := court.in_review()), decision="ACCEPT")
    checking = court.in_review(checks=[{"name": "a", "command": "true"}])
    court.confirm(bold := court.assigned(permission="danger-full-access"))
    court.start(queued := court.assigned())
    court.do("schedule.set", task_id=(template := court.planned()), cron="* * * * *")
    court.do("territory.update", territory_id=court.territory_id, autopilot={})
    (tmp_path / "export").write_bytes(exported())

    wipe()
    court = Court().furnish(name="South")
    assert "Autopilot is switched off" in told(imported(tmp_path / "export"))
    assert court.task(landing)["landing"]["state"] == "blocked"
    assert court.task(checking)["latestClaim"]["evidence"]["verdict"] == "unverified"
    assert court.detail(bold)["permission"]["needsConfirmation"]
    assert court.task(queued)["latestExecution"]["state"] == "ABORTED"
    assert court.task(template)["schedule"]["enabled"] is False
    assert [each["autopilot"] for each in court.get("/api/territories")["results"]] == [None, None]
    assert list(audit.breaches()) == []


def test_only_the_owner_imports(court, tmp_path):
    with pytest.raises(Refusal, match="Only the Owner"):
        bring_in(
            Token.objects.caller(tokens.create(COMMAND_LINE, roles=[Role.CHANCELLOR]).secret), saved(tmp_path, BOARD)
        )


def test_the_first_run_in_a_terminal_offers_what_it_finds(make_server, tmp_path):
    (tmp_path / "dsh/kingdom").mkdir(parents=True)
    source = kingdom_db(tmp_path / "dsh/kingdom/kingdom.db")
    server, (ours, theirs) = make_server({"DSH_HOME": str(tmp_path / "dsh")}), pty.openpty()
    argv, said = [*server.program, "--port", "0", "--no-browser"], b""
    server.process = subprocess.Popen(argv, stdin=theirs, stdout=theirs, **server.options)
    os.close(theirs)
    os.write(ours, b"y\n")
    with suppress(OSError):
        while b"Sign in once" not in said:
            said += os.read(ours, 4096)
    assert b"Tasks: 6" in said
    server.cli("export", tmp_path / "out")
    assert (source.id in (tmp_path / "out").read_text(), (tmp_path / "out").stat().st_mode & 0o777) == (True, 0o600)
    assert "exists already" in server.run("export", tmp_path / "out").stderr


@pytest.mark.anywhere
def test_the_browser_offers_previews_and_imports(page, make_server, tmp_path):
    (tmp_path / "dsh/task-board").mkdir(parents=True)
    saved(tmp_path / "dsh/task-board", BOARD)
    with closing(OldKingdom(tmp_path / "large.db")) as large:  # past the limit on other requests
        for _ in range(60):
            large.task("Long", "DONE", ["ACCEPT"], "x" * 90_000)
    server = make_server({"DSH_HOME": str(tmp_path / "dsh")}).boot()
    page.goto(server.link)
    page.get_by_role("link", name="Import them").click()
    page.locator("#found").get_by_role("button").click()
    expect(page.locator("#notes")).to_contain_text("switched off")
    assert server.get("/api/tasks")["results"] == []
    page.get_by_role("button", name="Import").click()
    page.get_by_role("link", name="Open the board").click()
    expect(page.locator("#lane-done .card")).to_contain_text(["Imported", "Imported"])

    for name, outcome in (("dsh/task-board/ledger-v2.json", "nothing new"), ("large.db", "60")):
        page.goto(f"{server.url}/settings/import")
        page.get_by_label("File").set_input_files(tmp_path / name)
        page.locator("#upload button").click()
        expect(page.locator("#pane")).to_contain_text(outcome)
    assert server.request("POST", "/settings/import/upload", "x", {})[0] == 401


def test_a_territory_with_nothing_to_do_arrives_without_autopilot_too(court, wipe, tmp_path):
    court.do("territory.update", territory_id=court.territory_id, autopilot={"accept": True})
    (tmp_path / "export").write_bytes(exported())
    wipe()
    imported(tmp_path / "export")
    assert court.get("/api/territories")["results"][0]["autopilot"] is None


def test_an_imported_task_waits_for_its_dependency_as_that_stands_here(court, wipe, tmp_path):
    there, here = court.in_review(), court.in_review()
    (tmp_path / "first").write_bytes(exported())
    court.do("review", task_id=there, decision="ACCEPT")
    waiting = [court.planned(depends_on=[needed]) for needed in (there, here)]
    (tmp_path / "second").write_bytes(exported())
    wipe()
    imported(tmp_path / "first")
    court.do("review", task_id=here, decision="ACCEPT")
    imported(tmp_path / "second")
    assert [court.task(task_id)["awaitsDependencies"] for task_id in waiting] == [True, False]
