"""The prompt of an attempt. It stands alone, since the worker may remember nothing of the last one."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class SentBack:
    attempt_no: int
    summary: str
    reason: str


@dataclass(frozen=True)
class Brief:
    title: str
    description: str | None
    acceptance_criteria: str | None
    attempt_no: int
    prompt: str | None = None
    references: Sequence[str] = ()
    read_only: bool = False
    reworks: Sequence[SentBack] = ()  # newest first
    interruption: str | None = None
    rerun_reason: str | None = None


def prompt(brief: Brief, how_to_claim: str) -> str:
    sections = {
        "Task": "\n\n".join(filter(None, [brief.title, brief.description, brief.prompt])),
        "Acceptance criteria": brief.acceptance_criteria,
        "References": "\n".join(f"- {reference}" for reference in brief.references),
        "Why this task is being run again": brief.rerun_reason,
    }
    if brief.reworks:
        last, *earlier = brief.reworks
        sections[f"What attempt {last.attempt_no} claimed"] = last.summary
        sections["Why the Supervisor sent it back"] = last.reason
        sections["Earlier reasons, which still hold"] = "\n\n".join(
            f"Attempt {rework.attempt_no}: {rework.reason}" for rework in earlier
        )
    sections["Why the last attempt was interrupted"] = brief.interruption
    sections["How to finish"] = (
        f"{how_to_claim} Report COMPLETED only if the task is done and meets its criteria, FAILED if you could not "
        "do it, and BLOCKED if you need something from a person. A Supervisor checks your claim against your work."
    )
    opening = (
        f"You are a Worker in Kingdom, on attempt {brief.attempt_no} of the task below. Work in the current folder. "
        "Nobody can answer questions while you work. Do not commit or switch branches: the host saves your files."
    )
    if brief.read_only:
        opening += " The folder is read-only: give your findings in your claim."
    if brief.attempt_no > 1:
        opening += " The files of earlier attempts are still there."
    return "\n\n".join([opening, *(f"# {heading}\n\n{text}" for heading, text in sections.items() if text)]) + "\n"
