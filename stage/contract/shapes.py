"""How each row is spelled in a reply. None shows a secret, a seat's command, or a hidden check's."""

import re
from collections.abc import Mapping
from typing import Any

import orjson
from django.conf import settings

from governance.actions.gate import Grant
from governance.models import (
    Binding,
    Claim,
    Event,
    Execution,
    Extension,
    Kingdom,
    Occurrence,
    Review,
    RunGroup,
    Task,
    TeamMessage,
    Territory,
)
from governance.rules.callers import AuthMode
from governance.rules.text import timestamp
from stage.projection import Actor

Shape = dict[str, Any]
SCHEMA_VERSION = 1


def camel(settings: Mapping[str, Any]) -> Shape:
    return {re.sub("_(.)", lambda letter: letter[1].upper(), name): value for name, value in settings.items()}


def checks(stored: list[dict[str, Any]]) -> list[Shape]:
    return [{"name": check["name"], "hidden": True} if check.get("hidden") else camel(check) for check in stored]


def grant(held: Grant) -> Shape:
    return {
        "level": held.level,
        "fromTaskId": held.holder and held.holder.pk,
        "needsConfirmation": held.awaits_confirmation,
        "digest": held.digest if held.elevated else None,
    }


def kingdom(row: Kingdom) -> Shape:
    return {
        "kingdomId": row.pk,
        "name": row.name,
        "ownerId": row.owner_id,
        "ownerName": row.owner_name,
        "createdAt": timestamp(row.created_at),
    }


def auth() -> Shape:
    mode = settings.KINGDOM_AUTH_MODE
    if mode is AuthMode.DECLARATIVE:
        return {"mode": mode, "trustLevel": "local-demo", "note": "Any valid token may act for any seat but the Owner."}
    return {"mode": mode, "trustLevel": "session-verified", "note": "Callers act only in the roles that they hold."}


def binding(row: Binding) -> Shape:
    return {
        "bindingId": row.pk,
        "roleType": row.role_type,
        "roleName": row.role_name,
        "runtimeType": row.runtime_type,
        "sessionId": row.session_id,
        "createdAt": timestamp(row.created_at),
        "model": row.model,
        "endpoint": row.endpoint,
        "env": row.env,
        "hold": {"until": timestamp(row.held_until), "reason": row.hold_reason} if row.held_until else None,
        "retiredAt": timestamp(row.retired_at),
    }


def territory(row: Territory) -> Shape:
    return {
        "territoryId": row.pk,
        "name": row.name,
        "workspacePath": row.workspace_path,
        "remote": row.remote,
        "summary": row.summary,
        "status": row.status,
        "createdAt": timestamp(row.created_at),
        "supervisorBindingId": row.supervisor_binding_id,
        "branch": row.branch,
        "checks": checks(row.checks),
        "protectedPaths": row.protected_paths,
        "landing": row.landing,
        "autopilot": row.autopilot,
        "hasSetup": bool(row.setup),
        "carry": row.carry,
        "limits": camel(row.limits),
    }


def task(row: Task) -> Shape:
    said, run, offers = row.latest_claim, row.latest_execution, row.offers
    return {
        "taskId": row.pk,
        "territoryId": row.territory_id,
        "title": row.title,
        "description": row.description,
        "acceptanceCriteria": row.acceptance_criteria,
        "status": row.status,
        "assignedBindingId": row.worker_id,
        "resultSummary": said and said.summary,
        "attemptCount": said.attempt_no if said else 0,
        "latestClaim": said and claim(said),
        "latestExecution": run and execution(run),
        "allowedActions": offers.allowed,
        "createdAt": timestamp(row.created_at),
        "updatedAt": timestamp(row.updated_at),
        "moreActions": offers.more,
        "branch": row.branch,
        "rerunOfTaskId": row.rerun_of_id,
        "backlog": row.backlog,
        "parentTaskId": row.parent_id,
        "followUpOfTaskId": row.follow_up_of_id,
        "landing": row.landing and {"state": row.landing, "commit": row.landing_commit, "reason": row.landing_reason},
        "checks": checks(row.checks),
        "prompt": row.prompt,
        "permission": row.permission,
        "model": row.model,
        "goalRun": row.goal_run,
        "reuseSession": row.reuse_session,
        "handover": camel(row.handover) or None,
        "limits": camel(row.limits),
        "teamRun": row.team_run,
        "tags": [camel(tag) for tag in row.tags],
        "dependsOn": row.depends_on,
        "awaitsDependencies": row.awaits_dependencies,
        "hitch": row.hitch,
        "schedule": row.schedule and schedule(row),
        "runGroup": row.latest_run and run_group(row.latest_run),
        "leadTaskId": row.lead_id,
        "archivedAt": timestamp(row.archived_at),
        "importedAs": row.imported_as,
    }


def task_as_json(row: Task) -> bytes:
    return bytes(memoryview(orjson.dumps(task(row))))  # the copy drops the spare room that orjson leaves


def schedule(row: Task) -> Shape:
    return {
        "lastTriggeredAt": None,
        **camel(row.schedule or {}),
        "nextRunAt": timestamp(row.next_run_at),
        "lastTaskId": row.last_copy_id,
    }


def occurrence(row: Occurrence) -> Shape:
    return {
        "seq": row.event_id,
        "templateTaskId": row.template_id,
        "dueAt": timestamp(row.due_at),
        "outcome": row.outcome,
        "taskId": row.task_id,
        "code": row.code,
        "reason": row.reason,
        "createdAt": timestamp(row.event.created_at),
    }


def run_group(row: RunGroup) -> Shape:
    return {
        "runGroupId": row.pk,
        "size": row.size,
        "state": row.state,
        "detail": row.detail,
        "startedAt": timestamp(row.started_at),
        "endedAt": timestamp(row.ended_at),
    }


def team_message(row: TeamMessage) -> Shape:
    return {
        "from": row.sender.team_name,
        "to": row.recipient and row.recipient.team_name,
        "text": row.text,
        "createdAt": timestamp(row.created_at),
    }


def claim(row: Claim) -> Shape:
    return {
        "resultId": row.pk,
        "attemptNo": row.attempt_no,
        "workerBindingId": row.worker_id,
        "sessionId": row.session_id,
        "claimedOutcome": row.outcome,
        "summary": row.summary,
        "artifacts": row.artifacts,
        "risks": row.risks,
        "createdAt": timestamp(row.created_at),
        "commit": row.commit,
        "byLead": row.by_lead,
        "evidence": evidence(row),
    }


def evidence(said: Claim) -> Shape:
    row = said.evidence
    return {
        "verdict": row.verdict,
        "summary": row.summary,
        "proven": row.proven,
        "commit": said.commit,
        "baseCommit": said.base_commit,
        "changedFiles": row.changed_files,
        "changedFileCount": row.changed_count,
        "checks": row.checks,
        "flags": row.flags,
        "reviewerOpinion": row.opinion,
    }


def execution(row: Execution) -> Shape:
    return {
        "executionId": row.pk,
        "taskId": row.task_id,
        "attemptNo": row.attempt_no,
        "workerBindingId": row.worker_id,
        "sessionId": row.session_id,
        "state": row.state,
        "detail": row.detail,
        "startedAt": timestamp(row.started_at),
        "heartbeatAt": timestamp(row.heartbeat_at or row.started_at),
        "endedAt": timestamp(row.ended_at),
        "pausePending": row.pause_pending,
        "runGroupId": row.run_group_id,
        "leadExecutionId": row.lead_id,
        "teamName": row.team_name,
        "permission": row.permission or None,
        "model": row.model,
        "activity": row.activity if row.ended_at is None else None,
        "usage": {
            "inputTokens": row.input_tokens,
            "outputTokens": row.output_tokens,
            "totalTokens": row.input_tokens + row.output_tokens,
            "costUsd": round(row.cost_usd, 6),
            "turns": row.turns,
            "seconds": round(row.seconds, 1),
        },
    }


def review(row: Review) -> Shape:
    return {
        "seq": row.event_id,
        "decision": row.decision,
        "reason": row.reason,
        "reviewerBindingId": row.reviewer_id,
        "reviewedAttemptNo": row.claim.attempt_no,
        "claimedOutcome": row.claim.outcome,
        "override": row.override,
        "automatic": row.automatic,
        "createdAt": timestamp(row.created_at),
    }


def event(row: Event) -> Shape:
    return {
        "seq": row.seq,
        "eventId": row.id,
        "type": row.type,
        "actorRole": row.actor_role,
        "actorId": row.actor_id,
        "targetType": row.target_type or None,
        "targetId": row.target_id or None,
        "payload": row.payload,
        "createdAt": timestamp(row.created_at),
        "caller": row.caller,
    }


def extension(row: Extension) -> Shape:
    described = row.manifest or {"title": "", "actions": {}}
    return {
        "extensionId": row.pk,
        "title": described["title"] or row.pk,
        "enabled": row.enabled,
        "faults": row.faults,
        "actions": list(described["actions"]),
    }


def actor(cast: Actor) -> Shape:
    return {
        "role": cast.role,
        "bindingId": cast.seat and cast.seat.pk,
        "roleName": cast.seat and cast.seat.role_name,
        "state": cast.state,
        "activity": cast.activity,
        "taskId": cast.task_id,
        "executionId": cast.execution and cast.execution.pk,
        "attemptNo": cast.execution and cast.execution.attempt_no,
        "since": timestamp(cast.since),
        "transient": cast.gesture is not None,
        "remainingMs": cast.remaining_ms,
        "fallbackState": cast.state if cast.execution or not cast.seat else "idle",
        "sourceSeq": cast.gesture and cast.gesture.seq,
    }
