"""Huey's tasks. The ledger holds the work; a message carries only an id, and a repeated one does nothing."""

from contextlib import suppress
from typing import Any

from huey.contrib.djhuey import db_task

from governance.actions.entry import Work
from governance.backends import OUTAGE, backend
from governance.bells import Bell
from governance.runtime.runner import this_runner


@db_task()  # type: ignore[untyped-decorator]
def run_execution(execution_id: str) -> None:
    with suppress(*OUTAGE):  # a sweep rings again
        this_runner().run(execution_id)


@db_task(priority=1)  # type: ignore[untyped-decorator]
def do_chore(work: str, subject_id: str) -> None:
    with suppress(*OUTAGE):
        this_runner().do(Work(work), subject_id)


def ring(work: Work, subject_id: str, is_news: bool, **_: Any) -> None:
    if work is Work.EXECUTION:
        run_execution(subject_id)
    else:
        do_chore(work.value, subject_id)
    if is_news and backend().is_shared:  # each runner elsewhere looks for what it can do
        Bell.RUNNERS.ring()
