"""Writes rows by the thousand, without making a model's instance of each."""

from datetime import UTC, datetime

from django.db import connection, models

from governance.importers.source import Values
from governance.models.statements import columns_of, insertion

BATCH = 2000


def _moment(value: datetime | str) -> datetime:
    read = datetime.fromisoformat(value) if isinstance(value, str) else value
    return read.astimezone(UTC) if read.tzinfo else read.replace(tzinfo=UTC)


class Table:
    def __init__(self, model: type[models.Model]) -> None:
        fields, (self._statement, columns) = columns_of(model), insertion(model)
        self._times = {field.attname for field in fields if isinstance(field, models.DateTimeField)}
        self._writers = {name: write for name, write in columns if write}
        self._blank: Values = {field.attname: None for field in fields}
        self._blank |= self._written(
            {field.attname: field.get_default() for field in fields if field.has_default() and field.name != "id"}
        )
        self._waiting: list[tuple[object, ...]] = []

    def _written(self, values: Values) -> Values:
        return values | {
            name: write(_moment(value) if name in self._times else value)
            for name, write in self._writers.items()
            if (value := values.get(name)) is not None
        }

    def add(self, values: Values) -> None:
        row = self._blank | self._written(values)
        if len(row) > len(self._blank):
            raise ValueError(f"there is no column {min(row.keys() - self._blank.keys())}")
        self._waiting.append(tuple(row.values()))
        if len(self._waiting) >= BATCH:
            self.flush()

    def flush(self) -> None:
        with connection.cursor() as cursor:
            cursor.executemany(self._statement, self._waiting)  # type: ignore[arg-type]
        self._waiting.clear()
