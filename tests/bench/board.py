"""What schedules, trees and imports cost for each one, at two sizes. It runs in a home of its own, and prints JSON."""

import json
import os
import sys
import time
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import django
import time_machine

times = {}


@contextmanager
def timed(label, count=1):
    began = time.perf_counter()
    yield
    times[label] = (time.perf_counter() - began) / count


def schedules(court, count):
    from django.utils import timezone

    from governance.actions import planning, schedules
    from governance.rules.callers import COMMAND_LINE
    from governance.runtime.scheduler import Scheduler

    noon = timezone.now().replace(hour=12, minute=0, second=0)
    with time_machine.travel(noon - timedelta(seconds=30), tick=False) as clock:
        for number in range(count):
            task = planning.plan(COMMAND_LINE, title=f"Chore {number}").task
            schedules.set_schedule(COMMAND_LINE, task_id=task.pk, cron="0 12 * * *", time_zone="UTC")
        scheduler, browser = Scheduler(), court.signed_in()
        browser.get("/schedules")
        with timed("Scheduler: a look with nothing due", 200):
            for _ in range(200):
                scheduler.step()
        clock.move_to(noon + timedelta(seconds=1))
        with timed("Scheduler: all due at once, for each", count):
            scheduler.step()
        with timed("Page: schedules", 10):
            for _ in range(10):
                browser.get("/schedules")


def imports(court, count):
    from governance.importers import export
    from governance.importers.intake import bring_in
    from governance.rules.callers import COMMAND_LINE
    from tests.bench.ledger import phrase
    from tests.support.originals import OldKingdom

    with closing(OldKingdom(path := Path(os.environ["KINGDOM_HOME"], "source.db"))) as source:
        for _ in range(count):
            source.task(phrase(2, 8), "DONE", ["ACCEPT"], phrase(5, 50))
    with timed("Import, for each task", count):
        bring_in(COMMAND_LINE, path)
    with timed("Export, for each task", count), Path(os.devnull).open("wb") as file:
        export.write(file)


def tree(court, count):
    from governance.models import Execution

    root, browser = court.assigned(), court.signed_in()
    for number in range(count - 1):
        court.planned(f"Part {number}", parent_task_id=root)
    with timed("Tree: start, for each task", count):
        court.start(root)
    browser.get(f"/tasks/{root}")
    with timed("Page: the tree's root", 10):
        for _ in range(10):
            browser.get(f"/tasks/{root}")
    with timed("Tree: take and report, for each task", count):
        while execution_id := Execution.objects.ready().values_list("pk", flat=True).first():
            court.take(execution_id)
            court.report(execution_id)
    with timed("Tree: accept, for each task", count):
        court.do("task.accept_tree", task_id=root)


if __name__ == "__main__":
    django.setup()
    from governance.schema import bring_up_to_date
    from tests.support.court import Court

    bring_up_to_date()
    {"schedules": schedules, "tree": tree, "imports": imports}[sys.argv[1]](Court().furnish(), int(sys.argv[2]))
    print(json.dumps(times))
