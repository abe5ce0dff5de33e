from typing import ClassVar

from django.db import models

from governance.models.base import LedgerManager, LedgerRow, choices, one_of
from governance.models.binding import Binding
from governance.models.claim import Claim
from governance.models.event import Event
from governance.rules.states import Decision


class ReviewManager(LedgerManager["Review"]):
    def of_task(self, task_id: str) -> models.QuerySet["Review"]:
        return self.filter(claim__task=task_id).select_related("claim").order_by("claim__attempt_no")

    def record(
        self, claim: Claim, reviewer: Binding, decision: Decision, reason: str | None, event: Event, *, automatic: bool
    ) -> "Review":
        return self._add(
            Review(
                event=event,
                claim=claim,
                reviewer=reviewer,
                decision=decision,
                reason=reason,
                override=decision is Decision.ACCEPT and claim.evidence.is_doubtful,
                automatic=automatic,
                created_at=event.created_at,
            )
        )


class Review(LedgerRow):
    """A Supervisor's verdict on one claim."""

    event = models.OneToOneField(Event, models.PROTECT, primary_key=True, related_name="+")
    claim = models.OneToOneField(Claim, models.PROTECT, related_name="review")
    reviewer = models.ForeignKey(Binding, models.PROTECT, related_name="reviews", db_index=False)
    decision = models.TextField(choices=choices(Decision))
    reason = models.TextField(null=True)
    override = models.BooleanField(default=False, help_text="An ACCEPT against the evidence.")
    automatic = models.BooleanField(default=False, help_text="Given by autopilot or a reviewing agent.")
    created_at = models.DateTimeField(db_index=True)

    objects: ClassVar[ReviewManager] = ReviewManager()

    class Meta:
        constraints = [
            one_of("decision", Decision, "review_decision_is_known"),
            models.CheckConstraint(
                condition=models.Q(decision="ACCEPT", override=False) | models.Q(reason__isnull=False),
                name="rejection_or_override_has_reason",
            ),
        ]

    def __str__(self) -> str:
        return self.decision
