"""Statements that the ORM compiles once. On the busy paths, compiling took several times as long as running."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cache, lru_cache, update_wrapper
from typing import Any, Generic, NamedTuple, TypeVar

import orjson
from django.db import connections, models
from django.db.models.base import ModelState
from django.db.models.query import ModelIterable

Found = TypeVar("Found")
Convert = Callable[[Any], Any]

KINDS: dict[type, Any] = {
    str: models.TextField(),
    int: models.BigIntegerField(),
    datetime: models.DateTimeField(),
    date: models.DateField(),
}


def run(statement: str, values: Sequence[Any]) -> Any:
    """The rows of a query, or the number that a write has changed."""
    with connections["default"].cursor() as cursor:
        cursor.execute(statement, values)
        return cursor.fetchall() if cursor.description else cursor.rowcount


def writer(field: Any) -> Convert | None:
    """What makes a value that is not null fit for its column."""
    operations = connections["default"].ops
    if isinstance(field, models.DateTimeField):
        return operations.adapt_datetimefield_value
    return (lambda value: operations.adapt_json_value(value, None)) if isinstance(field, models.JSONField) else None


def _reader(field: Any) -> Convert | None:
    if isinstance(field, models.DateTimeField):
        return lambda moment: datetime.combine(moment, moment.time(), UTC)  # `replace` is eight times as slow
    return orjson.loads if isinstance(field, models.JSONField) else None


def columns_of(model: type[models.Model]) -> list[Any]:
    """Without a key that the database counts out."""
    return [field for field in model._meta.concrete_fields if not isinstance(field, models.AutoField)]


@cache
def insertion(model: type[models.Model]) -> tuple[str, list[tuple[str, Convert | None]]]:
    fields = columns_of(model)
    names, marks = ", ".join(f'"{field.column}"' for field in fields), ", ".join(["%s"] * len(fields))
    return f"INSERT INTO {model._meta.db_table} ({names}) VALUES ({marks})", [(f.attname, writer(f)) for f in fields]


def _written(value: Any, write: Convert | None) -> Any:
    return write(value) if write and value is not None else value


def insert(row: models.Model) -> None:
    statement, columns = insertion(type(row))
    run(statement, [_written(row.__dict__[name], write) for name, write in columns])
    row._state.adding, row._state.db = False, "default"


@lru_cache(512)
def _updating(model: type[models.Model], changed: tuple[str, ...], expected: tuple[tuple[str, bool], ...]) -> Any:
    field: Any = model._meta.get_field
    settings = ", ".join(f'"{field(name).column}" = %s' for name in changed)
    conditions = [f'"{field(name).column}" {"IS NULL" if is_null else "= %s"}' for name, is_null in expected]
    statement = f"UPDATE {model._meta.db_table} SET {settings} WHERE {' AND '.join(conditions)}"
    return statement, [writer(field(name)) for name in changed]


def update(row: models.Model, changes: Mapping[str, Any], expected: Mapping[str, Any]) -> bool:
    expected = {row._meta.pk.name: row.pk, **expected}
    statement, writers = _updating(type(row), (*changes,), tuple((name, at is None) for name, at in expected.items()))
    values = [each.pk if isinstance(each, models.Model) else each for each in changes.values()]
    return bool(run(statement, [*map(_written, values, writers), *(at for at in expected.values() if at is not None)]))


class Slot(NamedTuple):
    place: int
    write: Convert | None


class Argument(models.Expression):
    """Stands for a value, or a list of them, in a query that is compiled ahead."""

    def __init__(self, first: int, count: int, kind: type) -> None:
        super().__init__(KINDS[kind])
        self._slots = tuple(Slot(place, writer(KINDS[kind])) for place in range(first, first + count))

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return f"({', '.join(['%s'] * len(self._slots))})", self._slots


def _maker(about: dict[str, Any], selected: list[Any]) -> Convert:
    """Makes an instance, and those that are joined to it, of a row."""
    model, places = about["model"], about["select_fields"]
    fields, start, end = [selected[at][0].target for at in places], places[0], places[-1] + 1
    names, key = [field.attname for field in fields], start + fields.index(model._meta.pk)
    readers = [(field.attname, read) for field in fields if (read := _reader(field))]
    joined = [(_maker(each, selected), each["local_setter"]) for each in about.get("related_klass_infos", ())]

    def make(row: Sequence[Any]) -> Any:
        if row[key] is None:
            return None
        made = model.__new__(model)
        made.__dict__ = values = dict(zip(names, row[start:end]))  # noqa: B905  (a keyword is slow)
        for name, read in readers:
            if values[name] is not None:
                values[name] = read(values[name])
        made._state = state = ModelState()
        state.adding, state.db = False, "default"
        for make_joined, attach in joined:
            attach(made, make_joined(row))
        return made

    return make


def _kind_of(value: object) -> type:
    return next(kind for kind in KINDS if isinstance(value, kind))


class Prepared(Generic[Found]):
    """A function that gives a queryset, made into one that gives its rows.

    Positional arguments are texts, numbers, times, or lists of them, and may only be compared with. Keyword arguments
    are compiled in, so each of their values has a statement of its own. `values_list` gives tuples.
    """

    def __init__(self, build: Callable[..., Iterable[Found]]) -> None:
        self._build, self._compiled = build, lru_cache(256)(self._compile)
        update_wrapper(self, build)

    def _compile(self, shapes: tuple[tuple[type, int], ...], fixed: tuple[tuple[str, Any], ...]) -> Any:
        arguments, place = [], 0
        for kind, length in shapes:
            arguments.append(Argument(place, length, kind))
            place += length
        found: Any = self._build(*arguments, **dict(fixed))
        compiler = found.query.get_compiler("default")
        statement, given = compiler.as_sql()
        assert len({each.place for each in given if type(each) is Slot}) == place, "an argument was lost"
        if found._iterable_class is ModelIterable:
            return statement, given, _maker(compiler.klass_info, compiler.select)
        readers = [_reader(column.output_field) for column, *_ in compiler.select]
        return statement, given, (lambda row: tuple(map(_written, row, readers))) if any(readers) else None

    def _bound(self, arguments: tuple[Any, ...], fixed: dict[str, Any]) -> tuple[str, list[Any], Convert | None]:
        shapes = []
        values: list[Any] = []
        for argument in arguments:
            # A list is padded to a power of two, so that few statements serve all lengths.
            listed = argument if isinstance(argument, list) else [argument]
            length = 1 << (len(listed) - 1).bit_length()
            values += listed + listed[:1] * (length - len(listed))
            shapes.append((_kind_of(values[-1]), length))
        statement, given, make = self._compiled(tuple(shapes), tuple(fixed.items()))
        return statement, [_written(values[at.place], at.write) if type(at) is Slot else at for at in given], make

    def __call__(self, *arguments: Any, **fixed: Any) -> list[Found]:
        if [] in arguments:
            return []
        statement, values, make = self._bound(arguments, fixed)
        rows = run(statement, values)
        return [make(row) for row in rows] if make else list(rows)

    def first(self, *arguments: Any, **fixed: Any) -> Found | None:
        return next(iter(self(*arguments, **fixed)), None)

    def count(self, *arguments: Any, **fixed: Any) -> int:
        statement, values, _ = self._bound(arguments, fixed)
        return int(run(f"SELECT count(*) FROM ({statement}) found", values)[0][0])
