"""Huey's tasks. The ledger holds the work; a message carries only an id, and a repeated one does nothing."""

from typing import Any

from huey.contrib.djhuey import db_task

from governance.runtime.runner import this_runner


@db_task()  # type: ignore[untyped-decorator]
def run_execution(execution_id: str) -> None:
    this_runner().run(execution_id)


def ring_for_execution(execution_id: str, **_: Any) -> None:
    run_execution(execution_id)
