"""Keeps the database's tables and triggers in step with the code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from governance.sqlite import triggers
from governance.workspace.locks import locked


def _plan() -> list[Any]:
    executor = MigrationExecutor(connection)
    loader = executor.loader
    if any(key not in loader.disk_migrations for key in loader.applied_migrations if key[0] == "governance"):
        raise CommandError(f"A newer Kingdom wrote the data in {settings.KINGDOM_HOME}. Upgrade Kingdom to open it.")
    return executor.migration_plan(loader.graph.leaf_nodes())


def bring_up_to_date() -> None:
    with locked(settings.KINGDOM_HOME / "migrate.lock"):
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA journal_mode = WAL")
        if _plan():
            call_command("migrate", verbosity=0, skip_checks=True)
        triggers.install()  # a migration that failed or was killed has left none


def before_migrating(plan: list[Any], **_: Any) -> None:
    if plan:
        triggers.remove()


def after_migrating(**_: Any) -> None:
    if not _plan():  # the triggers fit only the newest tables
        triggers.install()


@contextmanager
def unguarded() -> Iterator[None]:
    """For an import's transaction. No other connection ever sees the ledger without its triggers."""
    assert connection.in_atomic_block
    triggers.remove()
    yield
    triggers.install()
