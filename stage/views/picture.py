"""Draws a task's tree and dependencies: what must be done first is on the left."""

from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple
from unicodedata import east_asian_width

from governance.models import Dependency, Task

MOST = 24
WIDTH, HEIGHT, GAP, STEP, MARGIN = 196, 48, 44, 58, 3
TITLE_COLUMNS = 24


class Box(NamedTuple):
    task: Task
    title: str
    x: int
    y: int


class Line(NamedTuple):
    kind: str
    path: str


@dataclass(frozen=True)
class Picture:
    boxes: list[Box]
    lines: list[Line]
    width: int
    height: int
    is_partial: bool


def _around(task: Task) -> list[Task]:
    """The nearest first: its ancestors, dependencies and dependents, then its subtasks, then its siblings."""
    near = list(task.lineage())
    dependents = Dependency.objects.filter(needs=task).values_list("task", flat=True)[:MOST]
    if linked := [*task.depends_on, *dependents]:
        near += Task.objects.shown().filter(pk__in=linked)[:MOST]
    tasks = Task.objects.shown() if task.archived_at else Task.objects.on_board()
    generation = [task]
    while len(near) <= MOST and generation and Task.objects.filter(parent__in=generation).exists():
        near += (generation := list(tasks.filter(parent__in=generation)[:MOST]))
    if task.parent_id and len(near) <= MOST:
        near += tasks.filter(parent=task.parent_id)[:MOST]
    return list(dict.fromkeys(near))


def _fitted(title: str) -> str:
    widths = list(accumulate(2 if east_asian_width(letter) in "WF" else 1 for letter in title[: TITLE_COLUMNS + 1]))
    return title if widths[-1] <= TITLE_COLUMNS else title[: sum(width < TITLE_COLUMNS for width in widths)] + "…"


def picture_of(task: Task) -> Picture | None:
    near = _around(task)
    if len(near) == 1:
        return None
    tasks = {each.pk: each for each in sorted(near[:MOST], key=lambda each: each.created_seq)}
    edges = [(need, each.pk, "dependency") for each in tasks.values() for need in each.depends_on if need in tasks]
    edges += [(each.pk, each.parent_id, "subtask") for each in tasks.values() if each.parent_id in tasks]
    before = {pk: [first for first, then, _ in edges if then == pk] for pk in tasks}
    column: dict[str, int] = {}
    for pk in TopologicalSorter(before).static_order():
        column[pk] = max((column[first] + 1 for first in before[pk]), default=0)
    # Rows are placed one column at a time, each beside those that it waits for.
    row: dict[str, float] = {}
    free: dict[int, float] = {}
    for number in sorted(set(column.values())):
        wishes = {pk: fmean([row[first] for first in before[pk]] or [0]) for pk in tasks if column[pk] == number}
        for pk in sorted(wishes, key=wishes.__getitem__):
            row[pk] = max(wishes[pk], free.get(number, 0))
            free[number] = row[pk] + 1
    boxes = {
        pk: Box(each, _fitted(each.title), MARGIN + column[pk] * (WIDTH + GAP), MARGIN + round(row[pk] * STEP))
        for pk, each in tasks.items()
    }
    lines = [Line(kind, _curve(boxes[first], boxes[then])) for first, then, kind in edges]
    right, bottom = max(box.x for box in boxes.values()), max(box.y for box in boxes.values())
    return Picture(list(boxes.values()), lines, right + WIDTH + MARGIN, bottom + HEIGHT + MARGIN, len(near) > MOST)


def _curve(first: Box, then: Box) -> str:
    start, end = first.y + HEIGHT // 2, then.y + HEIGHT // 2
    bend = then.x - GAP // 2
    return f"M{first.x + WIDTH} {start}H{then.x - GAP}C{bend} {start} {bend} {end} {then.x} {end}"
