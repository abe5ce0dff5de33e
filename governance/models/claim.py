from typing import ClassVar

from django.db import models

from governance.models.base import LedgerManager, LedgerRow, choices, new_id, one_of
from governance.models.binding import Binding
from governance.models.event import Event
from governance.models.execution import Execution
from governance.models.task import Task
from governance.rules.claims import Claimed
from governance.rules.states import Outcome


class ClaimManager(LedgerManager["Claim"]):
    def submit(
        self, execution: Execution, said: Claimed, event: Event, commit: str | None, lead: Execution | None = None
    ) -> "Claim":
        """With `lead`, what is said is the Lead's claim, which covers a teammate that had not reported."""
        return self._add(
            Claim(
                task_id=execution.task_id,
                attempt_no=execution.attempt_no,
                execution=execution,
                is_first=execution.task.latest_claim_id is None,
                worker_id=(lead or execution).worker_id,
                by_lead=lead is not None,
                session_id=execution.session_id,
                outcome=said.outcome,
                summary=said.summary,
                artifacts=list(said.artifacts),
                risks=list(said.risks),
                commit=commit,
                base_commit=execution.task.base_commit,
                created_at=event.created_at,
            )
        )


class Claim(LedgerRow):
    """What a worker said about an attempt, and the commit that the host made of its files."""

    id = models.TextField(primary_key=True, default=new_id)
    task = models.ForeignKey(Task, models.PROTECT, related_name="claims", db_index=False)
    attempt_no = models.IntegerField()
    execution = models.OneToOneField(Execution, models.PROTECT, null=True, related_name="claim")
    is_first = models.BooleanField(help_text="Whether it is the task's first claim.")
    worker = models.ForeignKey(Binding, models.PROTECT, related_name="claims", db_index=False)
    by_lead = models.BooleanField(default=False, help_text="Its Lead made it, for a teammate that had not reported.")
    session_id = models.TextField(null=True)
    outcome = models.TextField(choices=choices(Outcome))
    summary = models.TextField()
    artifacts = models.JSONField()
    risks = models.JSONField()
    commit = models.TextField(null=True)
    base_commit = models.TextField(null=True)
    created_at = models.DateTimeField()

    objects: ClassVar[ClaimManager] = ClaimManager()

    class Meta:
        indexes = [models.Index(fields=["created_at"], name="claims_in_order")]
        constraints = [
            one_of("outcome", Outcome, "claim_outcome_is_known"),
            models.UniqueConstraint(fields=["task", "attempt_no"], name="one_claim_per_attempt"),
        ]

    def __str__(self) -> str:
        return f"Attempt {self.attempt_no} claims {self.outcome}"
