"""No path but a Supervisor's ACCEPT reaches DONE."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import call_command
from django.db import IntegrityError, connection, models, transaction

from governance import guards
from governance.models import Claim, Event, Execution, Review, Task
from governance.rules.errors import LedgerViolation, Refusal
from governance.rules.states import TaskStatus
from governance.schema import bring_up_to_date
from tests.conftest import ON_POSTGRES

ON_SQLITE_ALONE = [
    "INSERT OR REPLACE INTO governance_task SELECT * FROM governance_task",
    "INSERT OR REPLACE INTO governance_event SELECT * FROM governance_event WHERE seq = 2",
]
ON_POSTGRES_ALONE = [
    "TRUNCATE governance_review",
    "INSERT INTO governance_task SELECT * FROM governance_task ON CONFLICT (id) DO UPDATE SET status = 'DONE'",
]


def sql(statement, *values):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(statement, values)


@pytest.fixture
def task(court):
    return Task.objects.require(court.in_review())


@pytest.mark.parametrize(
    "write",
    [
        lambda task: task.save(),
        lambda task: task.save(update_fields=["status"]),
        lambda task: task.delete(),
        lambda task: Task.objects.update(status="DONE"),
        lambda task: Task.objects.filter(pk=task.pk).update(status="DONE"),
        lambda task: task.territory.tasks.update(status="DONE"),
        lambda task: Task.objects.bulk_update([task], ["status"]),
        lambda task: Task.objects.bulk_create([task], update_conflicts=True, update_fields=["status"]),
        lambda task: Task.objects.update_or_create(pk=task.pk, defaults={"status": "DONE"}),
        lambda task: Task.objects.create(title="Born done", status="DONE"),
        lambda task: Task.objects.amend(task, Event.objects.last(), status="DONE"),
        lambda task: Task.objects.advance(Task.objects.get(), TaskStatus.DONE, Event.objects.last()),
        lambda task: Review.objects.create(claim=task.latest_claim, decision="ACCEPT"),
    ],
)
def test_the_orm_refuses_to_write_a_status(task, write):
    task.status = "DONE"
    with pytest.raises(LedgerViolation):
        write(task)
    assert Task.objects.get().status == "REVIEW"


@pytest.mark.parametrize("write", [models.Model.save, lambda task: Task._base_manager.update(status="DONE")])
def test_going_round_the_manager_meets_a_trigger(task, write):
    task.status = "DONE"
    with pytest.raises(IntegrityError, match="only a verdict"):
        write(task)


def test_a_stale_object_cannot_move_a_task(court):
    task_id = court.planned()
    stale = Task.objects.require(task_id)
    court.do("assign", task_id=task_id)
    with pytest.raises(Refusal, match="changed since"):
        Task.objects.advance(stale, TaskStatus.ASSIGNED, Event.objects.last())


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE governance_task SET status = 'DONE'",
        "UPDATE governance_task SET status = 'done'",
        "UPDATE governance_task SET latest_claim_id = NULL",
        "UPDATE governance_execution SET state = 'RUNNING', ended_at = NULL",
        "UPDATE governance_claim SET summary = 'better'",
        "UPDATE governance_event SET type = 'TASK_ACCEPTED'",
        "UPDATE governance_binding SET role_type = 'SUPERVISOR' WHERE role_type = 'WORKER'",
        "DELETE FROM governance_event",
        "DELETE FROM governance_claim",
        *(ON_POSTGRES_ALONE if ON_POSTGRES else ON_SQLITE_ALONE),
        """INSERT INTO governance_review (event_id, claim_id, reviewer_id, decision, override, automatic, created_at)
           SELECT 1, claim.id, seat.id, 'ACCEPT', FALSE, FALSE, claim.created_at
           FROM governance_claim claim, governance_binding seat
           WHERE seat.role_type = 'SUPERVISOR'""",
    ],
)
def test_raw_sql_cannot_rewrite_the_ledger(court, task, statement):
    before = court.detail(task.pk)
    with pytest.raises(IntegrityError):
        sql(statement)
    assert court.detail(task.pk) == before


def test_raw_sql_reaches_done_from_no_status(court):
    failed, reworked = court.in_review(), court.in_review()
    court.do("review", task_id=failed, decision="FAIL", reason="no")
    court.do("review", task_id=reworked, decision="REWORK", reason="no")
    for task_id in (court.planned(), court.assigned(), court.in_review(), failed, reworked):
        with pytest.raises(IntegrityError):
            sql("UPDATE governance_task SET status = 'DONE' WHERE id = %s", task_id)
    with pytest.raises(IntegrityError, match="only a new claim"):
        sql("UPDATE governance_task SET status = 'REVIEW' WHERE id = %s", reworked)


def test_the_admin_reads_and_searches_but_cannot_write(court, task):
    court.do("review", task_id=court.in_review("Dig the moat"), decision="ACCEPT")
    admin = court.signed_in()
    found = admin.get("/admin/governance/task/?q=gate&status__exact=REVIEW").text
    assert "Mend the gate" in found
    assert "Dig the moat" not in found
    assert "2 tasks" in admin.get("/admin/governance/task/").text
    assert f"{Event.objects.count()} events" in admin.get("/admin/governance/event/").text
    assert "2 events" in admin.get("/admin/governance/event/?type=TASK_PLANNED").text
    for model in (Task, Execution, Claim, Review, Event):
        root, row = f"/admin/governance/{model._meta.model_name}", model.objects.first()
        assert admin.get(f"{root}/?q=gate").status_code == admin.get(f"{root}/{row.pk}/change/").status_code == 200
        for path in (f"{root}/{row.pk}/change/", f"{root}/{row.pk}/delete/", f"{root}/add/"):
            assert admin.post(path, {"status": "DONE", "post": "yes"}).status_code == 403
    assert court.task(task.pk)["status"] == "REVIEW"


def test_the_guards_hold_after_a_migration_rebuilds_the_table(court, task, tmp_path, monkeypatch):
    from django.db.migrations.loader import MigrationLoader

    from governance import migrations

    (tmp_path / "9999_rebuild.py").write_text(
        "from django.db import migrations, models\n"
        "class Migration(migrations.Migration):\n"
        f"    dependencies = {MigrationLoader(connection).graph.leaf_nodes('governance')}\n"
        "    operations = [migrations.AlterField('task', 'title', models.TextField(null=True))]\n"
    )
    monkeypatch.setattr(migrations, "__path__", [*migrations.__path__, str(tmp_path)])
    monkeypatch.setattr("django.db.migrations.loader.reload", lambda module: module)

    call_command("migrate", verbosity=0)

    sql("UPDATE governance_task SET title = NULL")  # so the table really is the new one
    with pytest.raises(IntegrityError, match="only a verdict"):
        sql("UPDATE governance_task SET status = 'DONE'")


def test_guards_lost_to_a_killed_migration_are_back_at_the_next_start(task):
    guards.remove()
    bring_up_to_date()
    with pytest.raises(IntegrityError):
        sql("UPDATE governance_task SET status = 'DONE'")


def test_the_migrations_match_the_models(wipe):
    call_command("makemigrations", "--check", "--dry-run", verbosity=0)  # exits if they differ
    call_command("check", "--fail-level", "WARNING", verbosity=0)


def test_one_of_sixteen_racing_verdicts_wins(server):
    task_id, line = server.in_review(), threading.Barrier(16)

    def judge(number):
        line.wait()
        return server.ask("review", task_id=task_id, decision=["ACCEPT", "REWORK", "FAIL"][number % 3], reason="mine")

    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(judge, range(16)))

    [winner] = [reply for reply in replies if reply["ok"]]
    assert {reply["errorCode"] for reply in replies} == {None, "ILLEGAL_TASK_STATE"}
    detail = server.detail(task_id)
    assert (len(detail["reviews"]), detail["task"]["status"]) == (1, winner["task"]["status"])
