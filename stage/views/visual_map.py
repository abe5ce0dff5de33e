"""Which drawing stands for what a seat is doing. To change the artwork, replace this map, its sprite and stage.css."""

from typing import NamedTuple

from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

from governance.rules.states import ExecutionState, Role
from stage.projection import Actor

SPRITE = "court.svg"
BODIES = {Role.OWNER: "monarch", Role.CHANCELLOR: "chancellor", Role.SUPERVISOR: "judge", Role.WORKER: "knight"}
LIVERIES = 8


class Look(NamedTuple):
    caption: str | Promise
    face: str | None
    motion: str = "breathe"
    scenery: str | None = None
    prop: str | None = None  # what moves


LOOKS: dict[tuple[str, str | None], Look] = {
    ("absent", None): Look(_("Nobody is seated"), None, scenery="empty-seat"),
    ("idle", None): Look(_("Idle"), "calm"),
    ("planning", "plan"): Look(_("Planning"), "intent", "lean", "easel", "quill"),
    ("assigning", "assign"): Look(_("Assigning"), "calm", "lean", None, "letter"),
    ("reviewing", "review"): Look(_("Reviewing"), "intent", "lean", "papers", "lens"),
    ("reviewing", "rework"): Look(_("Sending it back"), "stern", "shake", None, "turn-back"),
    ("reviewing", "accept"): Look(_("Accepting"), "glad", "nod", None, "seal"),
    ("working", "execute"): Look(_("Working"), "intent", "toil", "anvil", "hammer"),
    ("sleeping", None): Look(_("Paused"), "asleep", "slump", "blanket", "snore"),
    ("celebrating", None): Look(_("Accepted!"), "glad", "jump", None, "confetti"),
    ("confused", None): Look(_("Something went wrong"), "puzzled", "shake", None, "question"),
    ("waiting", None): Look(_("Waiting to be started"), "aside", "sway", None, "hourglass"),
}
GETTING_READY_TO_REST = Look(_("Getting ready to rest"), "yawn", "sway", "anvil", "pillow")
QUEUED = Look(_("Waiting for a slot"), "aside", "breathe", "barrier", "dots")
ON_HOLD = Look(_("On hold"), "stern", "breathe", "barrier", "padlock")


class Figure(NamedTuple):
    actor: Actor
    look: Look
    body: str
    livery: int


def look_of(actor: Actor) -> Look:
    run = actor.execution
    if run and run.pause_pending:
        return GETTING_READY_TO_REST
    if actor.seat and actor.seat.held_until and not (run and run.runner):
        return ON_HOLD
    if run and run.state == ExecutionState.STARTING:
        return QUEUED
    return LOOKS[actor.state, actor.activity]


def figures(actors: list[Actor]) -> tuple[list[Figure], list[Figure]]:
    """The court, and the knights."""
    court = sorted(
        (actor for actor in actors if actor.role is not Role.WORKER), key=lambda actor: list(Role).index(actor.role)
    )
    knights = [actor for actor in actors if actor.role is Role.WORKER]
    drawn = [
        [Figure(each, look_of(each), BODIES[each.role], at % LIVERIES) for at, each in enumerate(row)]
        for row in (court, knights)
    ]
    return drawn[0], drawn[1]
