"""Keeps the database's tables and triggers in step with the code."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from governance import guards
from governance.backends import backend
from governance.workspace.locks import locked

BACKUPS_KEPT = 5


def _plan() -> list[Any]:
    executor = MigrationExecutor(connection)
    loader = executor.loader
    if any(key not in loader.disk_migrations for key in loader.applied_migrations if key[0] == "governance"):
        raise CommandError(f"A newer Kingdom wrote the data in {settings.KINGDOM_PLACE}. Upgrade Kingdom to open it.")
    return executor.migration_plan(loader.graph.leaf_nodes())


def holds_a_kingdom() -> bool:
    """Whatever its format."""
    if "governance_kingdom" not in connection.introspection.table_names():
        return False
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM governance_kingdom")
        return bool(cursor.fetchone()[0])


def back_up_before(what: str) -> Path:
    folder = Path(settings.KINGDOM_HOME, "backups")
    (draft := folder / "draft").unlink(missing_ok=True)
    draft.touch(0o600)
    backend().back_up(draft)
    path = draft.rename(folder / f"before-{what}-{timezone.now():%Y%m%d-%H%M%S-%f}")
    for old in sorted(folder.glob(f"before-{what}-*"))[:-BACKUPS_KEPT]:
        old.unlink()
    return path


def bring_up_to_date() -> None:
    with locked(settings.KINGDOM_HOME / "migrate.lock"):
        if not backend().is_shared:
            with connection.cursor() as cursor:
                cursor.execute("PRAGMA journal_mode = WAL")
        if _plan():
            _migrate()
        guards.install()  # a migration that was killed has left none


def _migrate() -> None:
    """All of the migrations, or none. PostgreSQL can do that in one transaction, and SQLite goes back to the backup."""
    backup = back_up_before("migrating") if holds_a_kingdom() else None
    try:
        with transaction.atomic() if backend().is_shared else nullcontext():
            backend().lift_triggers(True)  # which also lets the transaction take its time
            call_command("migrate", verbosity=0, skip_checks=True)
    except Exception as error:
        if backup and not backend().is_shared:
            connection.close()
            backend().restore(backup)
        raise CommandError(f"The data could not be migrated, and is as it was: {error}") from error


def before_migrating(plan: list[Any], **_: Any) -> None:
    if plan:
        guards.remove()


def after_migrating(**_: Any) -> None:
    if not _plan():  # the triggers fit only the newest tables
        guards.install()
