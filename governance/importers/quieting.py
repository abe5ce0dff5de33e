"""Nothing imported runs by itself. These are ordinary changes, each with its event."""

from django.db.models import Q

from governance.actions import dependencies, holds, reports, runs
from governance.actions.entry import Entry
from governance.importers.source import Report
from governance.models import Binding, Evidence, Execution, Extension, Task, Territory
from governance.rules.claims import Interrupted
from governance.rules.events import RECLAIMED, EventType
from governance.rules.evidence.facts import Verdict
from governance.rules.evidence.verdicts import Ruling
from governance.rules.states import FINAL, Landing

LEFT_BEHIND = Interrupted(RECLAIMED, "It was under way when it was imported.")


def quieten(
    entry: Entry, first_seq: int, report: Report, *, earlier_territories: list[str], is_a_new_home: bool
) -> None:
    arrived = Task.objects.filter(created_seq__gte=first_seq)
    live = Execution.objects.live().filter(task__created_seq__gte=first_seq)
    for execution in map(Execution.objects.require, list(live.values_list("pk", flat=True))):
        reports.interrupt(entry, execution, LEFT_BEHIND)
        runs.fold(entry, execution)
        report.note("These tasks were under way. Start them again.", execution.task)

    restless = Q(schedule__enabled=True) | Q(awaits_release=True) | Q(landing=Landing.PENDING)
    restless |= Q(confirmed__isnull=False) & ~Q(status__in=FINAL, schedule__isnull=True)
    restless |= Q(latest_claim__evidence__verdict=Verdict.PENDING)
    for task_id in list(arrived.filter(restless).values_list("pk", flat=True)):
        _rest(entry, Task.objects.require(task_id), report)

    unfinished = arrived.exclude(status__in=FINAL)
    for task_id in list(unfinished.exclude(dependencies=None).values_list("pk", flat=True)):
        task = Task.objects.require(task_id)
        dependencies.rewire(entry, task, task.depends_on)  # what it needs may stand otherwise here

    for territory in Territory.objects.filter(
        Q(pk__in=unfinished.values("territory")) | ~Q(pk__in=earlier_territories)
    ):
        if territory.autopilot is not None:
            entry.log(EventType.TERRITORY_UPDATED, None, territory, name=territory.name, changed=["autopilot"])
            report.note("Autopilot is switched off in these territories.", f"{territory}: {territory.autopilot}")
            Territory.objects.amend(territory, autopilot=None)
        if Binding.objects.reviewer_of(territory):
            unread = Task.objects.in_review().filter(pk__in=arrived, territory=territory)
            for task in unread.filter(latest_claim__evidence__opinion=None):
                assert task.latest_claim
                Evidence.objects.note_opinion(task.latest_claim.evidence, "The claim was imported.")

    for extension in Extension.objects.filter(enabled=True) if is_a_new_home else ():
        report.note("These extensions are switched off.", extension.pk)
        Extension.objects.filter(pk=extension.pk).update(enabled=False)


def _rest(entry: Entry, task: Task, report: Report) -> None:
    if task.schedule and task.schedule["enabled"]:
        off = task.schedule | {"enabled": False}
        Task.objects.amend(task, entry.log(EventType.SCHEDULE_SET, None, task, **off), schedule=off, next_run_at=None)
        report.note("These schedules are switched off.", task)
    if task.confirmed:
        Task.objects.amend(task, entry.log(EventType.PERMISSION_REARMED, None, task), confirmed=None)
        report.note("These tasks' permissions must be confirmed again.", task)
    if task.awaits_release:
        holds.call_off_restart(entry, task, LEFT_BEHIND.detail)
        report.note("These tasks were under way. Start them again.", task)
    if task.landing == Landing.PENDING:
        event = entry.log(EventType.LANDING_BLOCKED, None, task, reason=LEFT_BEHIND.detail)
        Task.objects.set_landing(task, event, Landing.BLOCKED, reason=LEFT_BEHIND.detail)
        dependencies.follow(entry, task)
        report.note("These tasks had not landed yet. Land them again.", task)
    if (claim := task.latest_claim) and claim.evidence.verdict == Verdict.PENDING:
        Evidence.objects.rule(claim.evidence, Ruling(Verdict.UNVERIFIED, LEFT_BEHIND.detail))
        facts = {"attempt_no": claim.attempt_no, "verdict": Verdict.UNVERIFIED, "proven": False}
        Task.objects.amend(task, entry.log(EventType.EVIDENCE_RECORDED, None, task, **facts))
        report.note("These tasks' checks had not ended. Run them again.", task)
