import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, NoReturn, TypeVar

from django.db import models, transaction

from governance.backends import backend
from governance.models import statements
from governance.rules.errors import LedgerViolation


def new_id() -> str:
    return str(uuid.uuid4())


def choices(words: type[StrEnum]) -> list[tuple[str, str]]:
    return [(word.value, word.value) for word in words]


def one_of(field: str, words: type[StrEnum], name: str) -> models.CheckConstraint:
    return models.CheckConstraint(condition=models.Q(**{f"{field}__in": [word.value for word in words]}), name=name)


def where_set(field: str, *more: str, name: str) -> models.Index:
    """An index of the few rows in which `field` is not null."""
    return models.Index(fields=[field, *more], condition=models.Q(**{f"{field}__isnull": False}), name=name)


@contextmanager
def reading() -> Iterator[None]:
    """Let several queries see the ledger at one revision, without holding up any writer."""
    database = backend()
    was, database.read_only = database.read_only, True
    try:
        with transaction.atomic(savepoint=False):
            yield
    finally:
        database.read_only = was


def _forbid(what: str) -> NoReturn:
    raise LedgerViolation(f"{what} is closed for ledger rows. Use a function of governance.actions.")


class LedgerRow(models.Model):
    """A row that only its manager's named methods may write."""

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> NoReturn:
        _forbid("save()")

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        _forbid("delete()")

    def differences(self, changes: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in changes.items() if getattr(self, name) != value}


Row = TypeVar("Row", bound=LedgerRow)


class LedgerQuerySet(models.QuerySet[Row]):
    def update(self, **kwargs: Any) -> NoReturn:
        _forbid("update()")

    def bulk_update(self, *args: Any, **kwargs: Any) -> NoReturn:
        _forbid("bulk_update()")

    def bulk_create(self, *args: Any, **kwargs: Any) -> NoReturn:
        _forbid("bulk_create()")

    def delete(self) -> NoReturn:
        _forbid("delete()")


class LedgerManager(models.Manager[Row]):
    def get_queryset(self) -> LedgerQuerySet[Row]:
        return LedgerQuerySet(self.model, using=self._db)

    def _add(self, row: Row) -> Row:
        statements.insert(row)
        return row

    def _change(self, row: Row, changes: dict[str, Any], **expected: Any) -> bool:
        """Write `changes` if the stored row is still as `expected`: the object in memory may be stale."""
        if not statements.update(row, changes, expected):
            return False
        for name, value in changes.items():
            setattr(row, name, value)
        return True
