from typing import Any, ClassVar

from django.db import models

from governance.models.base import LedgerManager, LedgerRow, choices, one_of
from governance.models.claim import Claim
from governance.rules.evidence.facts import DOUBTFUL, Verdict
from governance.rules.evidence.verdicts import Ruling
from governance.rules.text import storable


def _columns(ruling: Ruling) -> dict[str, Any]:
    flags = [
        {"kind": kind, "path": path and storable(path), "message": storable(text)} for kind, path, text in ruling.flags
    ]
    return {"verdict": ruling.verdict, "summary": storable(ruling.summary), "proven": ruling.proven, "flags": flags}


class EvidenceManager(LedgerManager["Evidence"]):
    def pending(self) -> models.QuerySet["Evidence"]:
        return self.filter(verdict=Verdict.PENDING)

    def open(self, claim: Claim, ruling: Ruling, **facts: Any) -> "Evidence":
        return self._add(Evidence(claim=claim, **_columns(ruling), **facts))

    def rule(self, evidence: "Evidence", ruling: Ruling, **facts: Any) -> None:
        self._change(evidence, _columns(ruling) | facts)

    def note_opinion(self, evidence: "Evidence", opinion: str) -> None:
        self._change(evidence, {"opinion": opinion})


class Evidence(LedgerRow):
    """What the host saw for itself about a claim."""

    claim = models.OneToOneField(Claim, models.PROTECT, primary_key=True, related_name="evidence")
    verdict = models.TextField(choices=choices(Verdict))
    summary = models.TextField()
    proven = models.BooleanField()
    flags = models.JSONField()
    checks = models.JSONField(default=list)
    changed_files = models.JSONField(default=list, help_text="The first thousand.")
    changed_count = models.IntegerField(default=0)
    missing = models.JSONField(default=list, help_text="Artifacts that name a file which was not there.")
    uncommitted = models.JSONField(default=list, help_text="Artifacts that were there, and are not in the commit.")
    signature = models.TextField(null=True, help_text="The same for two attempts that fail in the same way.")
    rechecked = models.BooleanField(default=False)
    opinion = models.TextField(null=True, help_text="Why a reviewing agent left the claim to a person.")

    objects: ClassVar[EvidenceManager] = EvidenceManager()

    class Meta:
        verbose_name_plural = "evidence"
        indexes = [models.Index(fields=["verdict"], condition=models.Q(verdict="pending"), name="pending_evidence")]
        constraints = [one_of("verdict", Verdict, "evidence_verdict_is_known")]

    def __str__(self) -> str:
        return self.verdict

    @property
    def is_doubtful(self) -> bool:
        return self.verdict in DOUBTFUL


class CheckRun(models.Model):
    """What a check printed, apart from the evidence so that lists of tasks stay light."""

    class Stage(models.TextChoices):
        CLAIMED = "claimed", "On the work"
        BASE = "base", "Before the work"
        OLD_TESTS = "old-tests", "On the work, with the old tests"
        NEW_TESTS = "new-tests", "Before the work, with the new tests"
        MERGED = "merged", "On the merged result"

    claim = models.ForeignKey(Claim, models.PROTECT, related_name="check_runs")
    stage = models.TextField(choices=Stage)
    name = models.TextField()
    hidden = models.BooleanField()
    passed = models.BooleanField()
    failed_tests = models.JSONField()
    output = models.TextField()


class KnownResult(models.Model):
    """A check's result on a commit of the territory's branch. Every task that starts there would ask for it again."""

    key = models.TextField(primary_key=True)
    result = models.JSONField()
    created_at = models.DateTimeField()
