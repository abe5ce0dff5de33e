"""What every action shares: one transaction, a check of the caller's role, and the events that it appends."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, cast

from django.conf import settings
from django.db import models, transaction
from django.dispatch import Signal
from django.utils import timezone

from governance.bells import Bell
from governance.models import Binding, Event, Execution, Task, Territory
from governance.rules.callers import Caller
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import Role

log = logging.getLogger("kingdom.events")
work_queued = Signal()  # sent after the commit, with `work`, `subject_id` and `is_news`


class Work(StrEnum):
    EXECUTION = "execution"
    EXAMINATION = "examination"  # of a claim
    REVIEW = "review"  # of a claim, if the Supervisor is an agent
    LANDING = "landing"  # in a territory

    def ring(self, subject_id: str, *, is_news: bool = False) -> None:
        work_queued.send(Work, work=self, subject_id=subject_id, is_news=is_news)


@dataclass
class Receipt:
    """What a command did."""

    message: str
    task: Task | None = None
    execution: Execution | None = None
    territory: Territory | None = None
    binding: Binding | None = None
    secret: str | None = None
    result: dict[str, Any] | None = None  # an extension's
    events: list[Event] = field(default_factory=list)


class Entry:
    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.events: list[Event] = []
        now = timezone.now()
        self.now = now.replace(microsecond=now.microsecond // 1000 * 1000)  # as the contract shows it

    @cached_property
    def _seated(self) -> list[Binding]:
        return Binding.objects.seated()

    def seats(self, role: Role) -> list[Binding]:
        return [seat for seat in self._seated if seat.role_type == role]

    def find_seat(self, role: Role, seat_id: str | None) -> Binding | None:
        return next((seat for seat in self.seats(role) if seat.pk == seat_id), None)

    def authorise(self, role: Role | None) -> None:
        mode = settings.KINGDOM_AUTH_MODE
        if not self._seated:  # the Owner's seat comes with the kingdom and is never retired
            raise Refusal(Code.KINGDOM_NOT_INITIALIZED, "There is no kingdom yet. Run `kingdom init`.")
        if role is None:  # any that governs, until the one that is needed is known
            held = (each for each in (Role.CHANCELLOR, Role.SUPERVISOR) if self.caller.may_act_as(each, mode))
            role = Role.OWNER if Role.OWNER in self.caller.roles else next(held, Role.CHANCELLOR)
        if not self.seats(role):
            raise Refusal(Code.ROLE_BINDING_MISSING, f"Nobody holds the {role} seat. The Owner must bind one.")
        if not self.caller.may_act_as(role, mode):
            raise Refusal(Code.UNAUTHORIZED_PRINCIPAL, f"This needs the {role} role, which the caller does not hold.")

    def acting(self, role: Role, territory: Territory | None = None) -> Binding:
        """The seat that acts: the territory's Supervisor, else the caller's own, else the oldest."""
        own = self.find_seat(role, self.caller.seat_id)
        governor = self.find_seat(role, territory.supervisor_binding_id) if territory else None
        if governor and own and own != governor and not self.caller.may_act_for_any_seat(settings.KINGDOM_AUTH_MODE):
            raise Refusal(Code.UNAUTHORIZED_PRINCIPAL, f"Only {governor} supervises {territory}.")
        return governor or own or self.seats(role)[0]

    def log(self, kind: EventType, actor: Binding | None, target: models.Model, /, **payload: Any) -> Event:
        event = Event(
            seq=(self.events[-1].seq if self.events else Event.objects.revision()) + 1,
            type=kind,
            actor_role=actor.role_type if actor else None,
            actor_id=actor.pk if actor else None,
            caller=self.caller.name,
            target_type=type(target).__name__.lower(),
            target_id=str(target.pk),
            payload=payload,
            created_at=self.now,
        )
        self.events.append(Event.objects.append(event))
        return event

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """A refusal undoes only what is done in here. Rows that were read before it must be read again."""
        logged = len(self.events)
        try:
            with transaction.atomic():
                yield
        except Refusal:
            del self.events[logged:]
            raise

    def queue(self, work: Work, subject_id: str) -> None:
        # Robust, because the command has happened even if the ring fails: a sweep rings again.
        transaction.on_commit(lambda: work.ring(subject_id, is_news=True), robust=True)

    def ring(self, bell: Bell) -> None:
        transaction.on_commit(lambda: bell.ring(), robust=True)


@contextmanager
def entering(caller: Caller) -> Iterator[Entry]:
    with transaction.atomic():
        entry = Entry(caller)
        yield entry
        if entry.events:
            entry.ring(Bell.LEDGER)
        if entry.events and log.isEnabledFor(logging.INFO):
            transaction.on_commit(lambda: _tell(entry.events))


def _tell(events: list[Event]) -> None:
    for each in events:
        log.info(each.type, extra={"seq": each.seq, "target": each.target_id, "caller": each.caller})


Fields = ParamSpec("Fields")
Survey = Callable[[dict[str, Any]], dict[str, Any]]


class Action(Generic[Fields]):
    """A command that needs a role. Call it with a caller; `within` adds it to a transaction that is under way."""

    def __init__(
        self, role: Role | None, run: Callable[Concatenate[Entry, Fields], Receipt], survey: Survey | None
    ) -> None:
        self.role, self.within, self._survey = role, run, survey
        update_wrapper(self, run)

    def authorise(self, caller: Caller) -> None:
        Entry(caller).authorise(self.role)

    def __call__(self, caller: Caller, /, *args: Fields.args, **fields: Fields.kwargs) -> Receipt:
        return self.perform(caller, self.surveyed(caller, fields))

    def surveyed(self, caller: Caller, fields: dict[str, Any]) -> dict[str, Any]:
        if self._survey is None:
            return fields
        self.authorise(caller)
        return fields | self._survey(fields)

    def perform(self, caller: Caller, fields: dict[str, Any]) -> Receipt:
        with entering(caller) as entry:
            entry.authorise(self.role)
            receipt = cast(Callable[..., Receipt], self.within)(entry, **fields)
        receipt.events = entry.events
        return receipt


def action(
    role: Role, survey: Survey | None = None
) -> Callable[[Callable[Concatenate[Entry, Fields], Receipt]], Action[Fields]]:
    """`survey` looks at the world before the transaction, so that no writer waits on git, and amends the fields."""
    return lambda run: Action(role, run, survey)
