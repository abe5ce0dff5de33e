"""An import: one transaction, in which the guards are lifted and the ledger is audited in their place."""

import codecs
import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import DataError, IntegrityError, connection, transaction

from governance import audit, guards
from governance.actions import kingdom
from governance.actions.entry import entering
from governance.executors import dsh
from governance.executors.registry import installed
from governance.importers import dsh_kingdom, export, task_board
from governance.importers.merge import Merge
from governance.importers.quieting import quieten
from governance.importers.source import Report, Source, unfit
from governance.models import Event, Kingdom, Territory
from governance.rules.callers import Caller
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import Role
from governance.rules.text import excerpt, storable

LARGEST_JSON = 200 << 20  # it is read whole, as dsh-task-board reads it
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def found_here() -> list[Path]:
    """What the two originals have left on this machine."""
    home = dsh.users_folder()
    return [path for path in (home / "kingdom/kingdom.db", home / "task-board/ledger-v2.json") if os.path.isfile(path)]  # noqa: PTH113


@contextmanager
def _opened(path: Path, report: Report) -> Iterator[Source]:
    """By what the file holds, whatever it is called."""
    if not path.is_file():
        raise unfit(f"There is no file {storable(str(path))}.")
    with path.open("rb") as file:
        beginning = file.read(64).removeprefix(codecs.BOM_UTF8)
        file.seek(0)
        if beginning.startswith(b"SQLite format 3\0"):
            with dsh_kingdom.read(path, report) as source:
                yield source
        elif beginning.startswith(export.BEGINNING):
            yield export.read(file)
        elif path.stat().st_size > LARGEST_JSON:
            raise unfit(f"This is no database or export, and a JSON file may have at most {LARGEST_JSON >> 20} MB.")
        else:
            try:
                document = json.load(file)
            except ValueError as flaw:
                raise unfit(f"The file is no SQLite database, and it is cut or not JSON ({flaw}).") from None
            yield task_board.read(document, report)


def require_the_owner(caller: Caller) -> None:
    if Role.OWNER not in caller.roles:
        raise Refusal(Code.UNAUTHORIZED_PRINCIPAL, "Only the Owner can import.")


def bring_in(
    caller: Caller, path: Path, *, dry_run: bool = False, progress: Callable[[float], None] = lambda share: None
) -> Report:
    """A dry run does all of it, and then takes it back."""
    require_the_owner(caller)
    report = Report()
    try:
        # While a reference is unmet, SQLite would scan whole tables for each new row. The audit checks references.
        with _opened(path, report) as source, connection.constraint_checks_disabled(), entering(caller) as entry:
            report.format, is_a_new_home = source.format, not Kingdom.objects.exists()
            if is_a_new_home and not source.has_a_kingdom:
                kingdom.found(settings.KINGDOM_NAME, settings.KINGDOM_OWNER, court=installed())
            first_seq, earlier = Event.objects.revision() + 1, [each.pk for each in Territory.objects.oldest_first()]
            with guards.lifted(), Merge(report) as merge:
                for number, (model, row) in enumerate(source.rows):
                    merge.add(model, row)
                    if number % 2000 == 0:
                        progress(0.9 * min(1, number / max(1, source.size)))
            if breach := next(audit.breaches(), None):
                raise unfit(f"The file breaks a rule of the ledger. {breach}")
            if report.added:
                quieten(entry, first_seq, report, earlier_territories=earlier, is_a_new_home=is_a_new_home)
                facts = {"format": source.format, "first_seq": first_seq, "added": dict(report.added)}
                entry.log(EventType.IMPORT_COMPLETED, entry.acting(Role.OWNER), Kingdom.objects.get(), **facts)
            transaction.set_rollback(dry_run)
    except (*DAMAGE, sqlite3.Error, IntegrityError, DataError, Kingdom.DoesNotExist) as flaw:
        raise unfit(f"The file is cut or damaged ({excerpt(str(flaw), 300)}).") from flaw
    except OSError as error:
        raise unfit(f"The file cannot be read: {error.strerror}.") from error
    progress(1)
    return report
