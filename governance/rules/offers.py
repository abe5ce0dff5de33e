"""What can be done to a task now. Commands are refused by it, and every button is drawn from it."""

from functools import cache
from typing import NamedTuple

from governance.rules.errors import Code, Refusal
from governance.rules.states import Landing, TaskStatus


class Offers(NamedTuple):
    allowed: tuple[str, ...] = ()  # the eight words that dsh-kingdom's clients know
    more: tuple[str, ...] = ()

    def include(self, action: str) -> bool:
        return action in self.allowed or action in self.more


KEEPING = ("task.set_parent", "task.duplicate", "task.archive", "task.delete")
AT_REST = {
    TaskStatus.CREATED: Offers(("assign",), ("task.update", "task.move", "schedule.set", *KEEPING)),
    TaskStatus.ASSIGNED: Offers(("start",), ("task.reassign", "task.update", "task.move", "schedule.set", *KEEPING)),
    TaskStatus.RUNNING: Offers(("start",), ("task.reassign", "task.abandon", "task.update", *KEEPING)),
    TaskStatus.REVIEW: Offers(
        ("review:accept", "review:rework", "review:fail"),
        ("task.accept_tree", "task.recheck", "task.update", *KEEPING),
    ),
    TaskStatus.DONE: Offers(more=("task.rerun", *KEEPING)),
    TaskStatus.FAILED: Offers(more=("task.rerun", *KEEPING)),
}
THE_LEADS = ("review:accept", "task.accept_tree", "task.recheck")


class Standing(NamedTuple):
    """All about a task that decides what can be done to it."""

    status: TaskStatus
    live: bool = False
    pausing: bool = False
    landing: str | None = None
    followed_up: bool = False
    archived: bool = False
    scheduled: bool = False
    in_template: bool = False
    is_subtask: bool = False
    led: bool = False  # its last attempt was as a teammate
    group_runs: bool = False


@cache
def offers(task: Standing) -> Offers:
    if task.archived:
        return Offers(more=("task.restore",) if task.landing == Landing.PENDING else ("task.restore", "task.delete"))
    if task.live:
        control = "execution:resume" if task.pausing else "execution:pause"
        return Offers((control, "execution:abort"), ("task.settle", "task.duplicate"))
    allowed, more = AT_REST[task.status]
    conditional = {
        "task.land": task.landing in (Landing.BLOCKED, Landing.KEPT),
        "task.follow_up": task.landing == Landing.BLOCKED and not task.followed_up,
        "task.settle": task.group_runs,
        # An imported template may be one that has run.
        "start": task.scheduled and "start" not in allowed,
        "schedule.set": task.scheduled and "schedule.set" not in more,
    }
    barred = {
        "start": task.in_template and not task.scheduled,
        "schedule.set": task.is_subtask,
        "task.delete": task.landing == Landing.PENDING,
        **dict.fromkeys(THE_LEADS, task.led),
    }
    return Offers(
        tuple(action for action in allowed if not barred.get(action)),
        (*(action for action, on in conditional.items() if on), *(each for each in more if not barred.get(each))),
    )


def why_not(task: Standing, action: str, verb: str) -> Refusal:
    if task.archived and action != "task.delete":
        return Refusal(Code.TASK_LOCKED, "The task is archived. Restore it first.")
    if task.live and action in (*KEEPING, "task.move", "schedule.set"):
        return Refusal(Code.TASK_LOCKED, f"A task cannot be {verb} while it has a live execution.")
    if not AT_REST[task.status].include(action):
        if action == "schedule.set":
            return Refusal(Code.ILLEGAL_TASK_STATE, "The task has run. Duplicate it, and schedule the copy.")
        if action == "task.restore":
            return Refusal(Code.ILLEGAL_TASK_STATE, "The task is not archived.")
        if fit := " or ".join(status for status, offered in AT_REST.items() if offered.include(action)):
            return Refusal(Code.ILLEGAL_TASK_STATE, f"The task is {task.status}. It must be {fit} to be {verb}.")
        return Refusal(Code.ILLEGAL_TASK_STATE, f"The task has no landing that waits to be {verb}.")
    if task.live:
        return Refusal(Code.ILLEGAL_EXECUTION_STATE, f"A task cannot be {verb} while it has a live execution.")
    match action:
        case "start":
            return Refusal(Code.ILLEGAL_TASK_STATE, "The task is part of a scheduled template. Start the template.")
        case "schedule.set":
            return Refusal(Code.INVALID_PARENT, "A subtask cannot have a schedule. Schedule its parent, or detach it.")
        case "task.delete":
            return Refusal(Code.TASK_LOCKED, "The task's work is landing. Wait for that to end.")
    return Refusal(Code.ILLEGAL_TASK_STATE, "A team's work is checked and accepted as one. Review its Lead.")
