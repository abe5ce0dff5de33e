"""Backups, migrations, `verify`, and what running for a team needs."""

import json
import sqlite3
from contextlib import closing

import pytest
from django.conf import settings
from django.core.management import CommandError
from django.db import IntegrityError, connection
from django.db.migrations.loader import MigrationLoader
from prometheus_client.parser import text_string_to_metric_families

from governance import audit, guards, migrations
from governance.schema import bring_up_to_date
from tests.conftest import ON_POSTGRES
from tests.support.machine import ROOT, eventually
from tests.test_one_door import sql


def test_a_backup_made_while_it_runs_restores_to_that_revision(server, make_server, tmp_path):
    task_id = server.in_review()
    before, backup = server.detail(task_id), tmp_path / "backup"
    server.cli("backup", backup)
    server.do("review", task_id=task_id, decision="ACCEPT")
    assert ". Stop it first." in server.run("restore", backup).stderr
    server.stop()
    assert "holds a kingdom" in server.run("restore", backup).stderr

    target = make_server() if ON_POSTGRES else server
    (tmp_path / "cut").write_bytes(backup.read_bytes()[:30_000])
    assert "no whole backup" in target.run("restore", tmp_path / "cut", "--replace").stderr
    target.cli("restore", backup, "--replace")
    target.token = server.token
    assert target.boot().detail(task_id) == before
    assert target.do("review", task_id=task_id, decision="ACCEPT")


@pytest.mark.anywhere
@pytest.mark.parametrize("dump", sorted(ROOT.glob("tests/formats/*.sql")), ids=lambda path: path.stem)
def test_data_of_each_released_format_opens_whole_after_a_backup_of_it(make_server, dump):
    def holds(now, then):
        if isinstance(then, dict):  # the digest follows from the data, and the changelog says when it changes
            return all(key in ("revision", "moreActions", "digest") or holds(now[key], then[key]) for key in then)
        return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then

    server = make_server({"KINGDOM_DRAINED": "true"})
    server.home.mkdir()
    with closing(sqlite3.connect(server.home / "kingdom.sqlite3")) as db:
        db.executescript(dump.read_text())
    server.boot()
    for detail in json.loads(dump.with_suffix(".json").read_text()):
        assert holds(server.detail(detail["task"]["taskId"]), detail)
    assert (server.run("verify").returncode, len(list(server.home.glob("backups/before-migrating-*")))) == (0, 1)
    with closing(sqlite3.connect(server.home / "kingdom.sqlite3")) as db:
        assert not db.execute("SELECT id FROM governance_task WHERE awaits_release AND status != 'RUNNING'").fetchall()


def test_a_migration_that_fails_leaves_the_data_as_it_was(court, tmp_path, monkeypatch):
    before, leaf = (
        court.detail(task_id := court.in_review()),
        MigrationLoader(connection).graph.leaf_nodes("governance"),
    )
    for name, after, step in [
        ("9998_first", leaf, "RenameField('task', 'title', 'heading')"),
        ("9999_second", [("governance", "9998_first")], "RunSQL('no such statement')"),
    ]:
        body = f"class Migration(migrations.Migration): dependencies, operations = {after}, [migrations.{step}]"
        (tmp_path / f"{name}.py").write_text(f"from django.db import migrations\n{body}")
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "__path__", [*migrations.__path__, str(tmp_path)])
        patch.setattr("django.db.migrations.loader.reload", lambda module: module)
        with pytest.raises(CommandError, match="is as it was"):
            bring_up_to_date()
    assert court.detail(task_id) == before
    assert any((settings.KINGDOM_HOME / "backups").iterdir())
    with pytest.raises(IntegrityError):
        sql("UPDATE governance_task SET status = 'DONE'")


@pytest.mark.parametrize(
    ("tampering", "breach"),
    [
        ("UPDATE governance_task SET status = 'DONE', lane = 'done'", "neither an ACCEPT"),
        ("DELETE FROM governance_event WHERE seq = 2", "has a gap"),
        ("UPDATE governance_task SET latest_claim_id = NULL", "no claim to judge"),
        ("UPDATE governance_task SET lane = 'done'", "in the column done"),
        ("UPDATE governance_review SET decision = 'ACCEPT'", "not in the log"),
        ("UPDATE governance_lanecount SET tasks = 7", "counts are wrong"),
    ],
)
def test_the_audit_finds_what_was_done_behind_the_triggers(court, tampering, breach):
    court.report(court.taken(task_id := court.assigned()))
    court.do("review", task_id=task_id, decision="REWORK", reason="No")
    court.report(court.taken(task_id))
    assert list(audit.breaches()) == []
    guards.remove()
    sql(tampering)
    assert breach in " ".join(audit.breaches())


@pytest.mark.postgres
def test_export_and_import_move_a_kingdom_from_sqlite(make_server, tmp_path):
    old, new = make_server(founded=True, shared=False).boot().furnish(), make_server()
    old.do("review", task_id=(task_id := old.in_review("修理城门", tags=["a"])), decision="ACCEPT")
    old.cli("export", tmp_path / "kingdom.jsonl")
    new.cli("import", tmp_path / "kingdom.jsonl")
    new.token = old.token
    assert new.boot().detail(task_id) | {"revision": 0} == old.detail(task_id) | {"revision": 0}
    assert new.in_review()


@pytest.mark.anywhere
def test_behind_a_tls_proxy_it_passes_the_deployment_check_and_logs_json(make_server):
    env = {"KINGDOM_PUBLIC_URL": "https://kingdom.example", "KINGDOM_JSON_LOGS": "true"}
    server = make_server(env, founded=True)
    assert "no issues" in server.cli("check", "--deploy", "--fail-level", "WARNING")
    server.boot().furnish()
    proxied = {"Host": "kingdom.example", "X-Forwarded-Proto": "https", "Origin": "https://kingdom.example"}
    assert [server.request("GET", "/", None, headers)[0] for headers in (proxied, {})] == [401, 301]
    task_id = server.cli("plan", "By the local command line", "--json")
    logged = eventually(
        lambda: [json.loads(line) for line in server.log.read_text().splitlines() if "TASK_PLANNED" in line]
    )
    assert logged[0]["target"] in task_id


def test_metrics_need_a_token_and_count_what_is_there(court):
    court.taken(court.assigned())
    assert court.request("GET", "/api/metrics", None, {})[0] == 401
    families = text_string_to_metric_families(court.get("/api/metrics").decode())
    found = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert (found["kingdom_tasks", "running"], found["kingdom_executions", "RUNNING"]) == (1, 1)
    assert found["kingdom_events_total",] == court.revision()
