"""What can be done to a task now. Commands are refused by it, and every button is drawn from it."""

from typing import NamedTuple

from governance.rules.states import Landing, TaskStatus


class Offers(NamedTuple):
    allowed: tuple[str, ...] = ()  # the eight words that dsh-kingdom's clients know
    more: tuple[str, ...] = ()

    def include(self, action: str) -> bool:
        return action in self.allowed or action in self.more


AT_REST = {
    TaskStatus.CREATED: Offers(("assign",), ("task.update", "task.move")),
    TaskStatus.ASSIGNED: Offers(("start",), ("task.reassign", "task.update", "task.move")),
    TaskStatus.RUNNING: Offers(("start",), ("task.reassign", "task.abandon", "task.update")),
    TaskStatus.REVIEW: Offers(("review:accept", "review:rework", "review:fail"), ("task.recheck", "task.update")),
    TaskStatus.DONE: Offers(more=("task.rerun",)),
    TaskStatus.FAILED: Offers(more=("task.rerun",)),
}


def offers(
    status: TaskStatus, *, live: bool, pausing: bool, landing: str | None = None, followed_up: bool = False
) -> Offers:
    if live:
        return Offers(("execution:resume" if pausing else "execution:pause", "execution:abort"))
    if landing in (Landing.BLOCKED, Landing.KEPT):
        follow_up = ("task.follow_up",) if landing == Landing.BLOCKED and not followed_up else ()
        return Offers(more=("task.land", *follow_up, *AT_REST[status].more))
    return AT_REST[status]
