"""The replies, declared for the OpenAPI schema. `contract.shapes` makes them, and the tests hold the two together."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from governance.rules.callers import AuthMode
from governance.rules.errors import Code
from governance.rules.evidence.facts import Verdict
from governance.rules.permissions import Permission
from governance.rules.states import (
    Decision,
    ExecutionState,
    Firing,
    Landing,
    Outcome,
    Role,
    RunState,
    TaskStatus,
    TerritoryStatus,
)

Json = dict[str, Any]


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Failure(Reply):
    ok: Literal[False]
    errorCode: str
    message: str


class Health(Reply):
    ok: bool
    service: str
    schemaVersion: int


class Me(Reply):
    name: str
    roles: list[Role]
    seatId: str | None


class Kingdom(Reply):
    kingdomId: str
    name: str
    ownerId: str
    ownerName: str
    createdAt: datetime


class Auth(Reply):
    mode: AuthMode
    trustLevel: Literal["session-verified", "local-demo"]
    note: str


class Hold(Reply):
    until: datetime
    reason: str | None


class Binding(Reply):
    bindingId: str
    roleType: Role
    roleName: str
    runtimeType: str | None
    sessionId: str | None
    createdAt: datetime
    model: str | None
    endpoint: str | None
    env: list[str]
    hold: Hold | None
    retiredAt: datetime | None


class Check(Reply):
    """Of a hidden check, only the name is shown."""

    name: str
    command: str | None = None
    report: str | None = None
    hidden: bool = False
    timeoutSeconds: float | None = None


class SuggestedCheck(Check):
    setup: str | None


class Autopilot(Reply):
    rework: int
    accept: bool


class Territory(Reply):
    territoryId: str
    name: str
    workspacePath: str | None
    remote: str | None
    summary: str | None
    status: TerritoryStatus
    createdAt: datetime
    supervisorBindingId: str | None
    branch: str | None
    checks: list[Check]
    protectedPaths: list[str]
    landing: Literal["merge", "branch"]
    autopilot: Autopilot | None
    hasSetup: bool
    carry: list[str]
    limits: dict[str, float]


class Tally(Reply):
    total: int
    failed: int
    skipped: int


class CheckResult(Reply):
    name: str
    passed: bool
    passedAtBase: bool | None
    exitCode: int | None
    durationMs: int
    hidden: bool
    trouble: str | None
    tests: Tally | None


class Flag(Reply):
    kind: str
    path: str | None
    message: str


class Evidence(Reply):
    """What the host saw for itself about a claim."""

    verdict: Verdict
    summary: str
    proven: bool
    commit: str | None
    baseCommit: str | None
    changedFiles: list[str]
    changedFileCount: int
    checks: list[CheckResult]
    flags: list[Flag]
    reviewerOpinion: str | None


class Claim(Reply):
    """What a worker says. It is not a fact."""

    resultId: str
    attemptNo: int
    workerBindingId: str
    sessionId: str | None
    claimedOutcome: Outcome
    summary: str
    artifacts: list[str]
    risks: list[str]
    createdAt: datetime
    commit: str | None
    byLead: bool
    evidence: Evidence


class Usage(Reply):
    inputTokens: int
    outputTokens: int
    totalTokens: int
    costUsd: float
    turns: int
    seconds: float


class Execution(Reply):
    executionId: str
    taskId: str
    attemptNo: int
    workerBindingId: str
    sessionId: str | None
    state: ExecutionState
    detail: str | None
    startedAt: datetime
    heartbeatAt: datetime
    endedAt: datetime | None
    pausePending: bool
    runGroupId: str | None
    leadExecutionId: str | None
    teamName: str | None
    permission: Permission | None
    model: str | None
    activity: str | None
    usage: Usage


class LandingState(Reply):
    state: Landing
    commit: str | None
    reason: str | None


class Handover(Reply):
    territoryId: str | None = None
    workerBindingId: str | None = None
    permission: Permission | None = None
    references: list[str] = []


class Tag(Reply):
    name: str
    promptPrefix: str | None = None


class Schedule(Reply):
    cron: str
    timeZone: str
    enabled: bool
    despiteReview: bool
    nextRunAt: datetime | None
    lastTriggeredAt: datetime | None
    lastTaskId: str | None


class RunGroup(Reply):
    runGroupId: str
    size: int
    state: RunState
    detail: str | None
    startedAt: datetime
    endedAt: datetime | None


class Task(Reply):
    taskId: str
    territoryId: str
    title: str
    description: str | None
    acceptanceCriteria: str | None
    status: TaskStatus
    assignedBindingId: str | None
    resultSummary: str | None
    attemptCount: int
    latestClaim: Claim | None
    latestExecution: Execution | None
    allowedActions: list[str]
    createdAt: datetime
    updatedAt: datetime
    moreActions: list[str]
    branch: str | None
    rerunOfTaskId: str | None
    backlog: bool
    parentTaskId: str | None
    followUpOfTaskId: str | None
    landing: LandingState | None
    checks: list[Check]
    prompt: str | None
    permission: Permission | None
    model: str | None
    goalRun: bool
    reuseSession: bool
    handover: Handover | None
    limits: dict[str, float]
    teamRun: bool
    tags: list[Tag]
    dependsOn: list[str]
    awaitsDependencies: bool
    hitch: str | None
    schedule: Schedule | None
    runGroup: RunGroup | None
    leadTaskId: str | None
    archivedAt: datetime | None
    importedAs: TaskStatus | None


class Review(Reply):
    seq: int
    decision: Decision
    reason: str | None
    reviewerBindingId: str
    reviewedAttemptNo: int
    claimedOutcome: Outcome
    override: bool
    automatic: bool
    createdAt: datetime


class Event(Reply):
    seq: int
    eventId: str
    type: str
    actorRole: str | None
    actorId: str | None
    targetType: str | None
    targetId: str | None
    payload: Json
    createdAt: datetime
    caller: str


class Actor(Reply):
    role: Role
    bindingId: str | None
    roleName: str | None
    state: str
    activity: str | None
    taskId: str | None
    executionId: str | None
    attemptNo: int | None
    since: datetime | None
    transient: bool
    remainingMs: int | None
    fallbackState: str
    sourceSeq: int | None


class Waiting(Reply):
    executionId: str
    waitsFor: Literal["dependency", "hold", "folder", "runner", "slot"]


class Queue(Reply):
    concurrency: int
    running: int
    waiting: list[Waiting]


class Snapshot(Reply):
    schemaVersion: int
    revision: int
    generatedAt: datetime
    kingdom: Kingdom | None
    auth: Auth
    bindings: list[Binding]
    territories: list[Territory]
    tasks: list[Task]
    liveExecutions: list[Execution]
    queue: Queue
    extensions: dict[str, Json]
    stage: list[Actor]
    recentEvents: list[Event]


class Grant(Reply):
    level: Permission
    fromTaskId: str | None
    needsConfirmation: bool
    digest: str | None


class TaskDetail(Reply):
    schemaVersion: int
    revision: int
    task: Task
    territory: Territory
    assignedBinding: Binding | None
    claims: list[Claim]
    executions: list[Execution]
    reviews: list[Review]
    relatedEvents: list[Event]
    allowedActions: list[str]
    permission: Grant
    integrations: dict[str, Json]


class CommandReply(Reply):
    ok: bool
    errorCode: Code | None
    message: str
    task: Task | None
    execution: Execution | None
    emittedEvents: list[Event]
    allowedActions: list[str]
    revision: int
    territory: Territory | None = None
    suggestedChecks: list[SuggestedCheck] = []
    binding: Binding | None = None
    token: str | None = None
    result: Json | None = None


class CompactTask(Reply):
    taskId: str
    territoryId: str
    parentTaskId: str | None
    title: str
    status: TaskStatus
    backlog: bool
    assignedBindingId: str | None
    executionState: ExecutionState | None
    verdict: Verdict | None
    landingState: Landing | None
    updatedAt: datetime


class TaskPage(Reply):
    results: list[Task | CompactTask]
    next: str | None


class EventPage(Reply):
    revision: int
    events: list[Event]


class TranscriptEntry(Reply):
    kind: str
    text: str


class Transcript(Reply):
    entries: list[TranscriptEntry]
    first: int | None
    last: int
    more: bool
    live: bool


class ChangedFile(Reply):
    path: str
    status: Literal["added", "deleted", "changed"]
    additions: int
    deletions: int
    patch: str | None
    truncated: bool


class Diff(Reply):
    first: str = Field(alias="from")
    to: str
    fileCount: int
    files: list[ChangedFile]
    nextOffset: int | None


class CheckRun(Reply):
    name: str
    stage: str
    passed: bool
    hidden: bool
    failedTests: list[str] = []
    output: str = ""


class CheckRuns(Reply):
    attemptNo: int
    runs: list[CheckRun]


class Occurrence(Reply):
    seq: int
    templateTaskId: str
    dueAt: datetime | None
    outcome: Firing
    taskId: str | None
    code: str | None
    reason: str | None
    createdAt: datetime


class TeamMessage(Reply):
    sender: str = Field(alias="from")
    to: str | None
    text: str
    createdAt: datetime


class Times(Reply):
    times: list[datetime]


class WorkersRecord(Reply):
    workerBindingId: str
    workerName: str
    model: str | None
    attempts: int
    crashes: int
    claims: int
    accepted: int
    tokens: int
    verdicts: dict[str, int]
    costUsd: float
    firstTimeAcceptance: float | None
    attemptsPerAccepted: float | None
    secondsPerAccepted: float | None
    costUsdPerAccepted: float | None


class Extension(Reply):
    extensionId: str
    title: str
    enabled: bool
    faults: dict[str, str]
    actions: list[str]


class Runner(Reply):
    """On SQLite every runner is on the one machine, and lists no seats or territories."""

    runnerId: str
    name: str
    slots: int
    executions: int
    chores: int
    draining: bool
    workerBindingIds: list[str] | None
    territoryIds: list[str] | None
    startedAt: datetime
    heartbeatAt: datetime


class Tool(Reply):
    name: str
    description: str
    inputSchema: Json
    onlyReads: bool


class ToolResult(BaseModel):
    """Each tool adds keys of its own."""

    ok: bool


Occurrences = create_model("Occurrences", __base__=Reply, results=list[Occurrence])
Conversation = create_model("Conversation", __base__=Reply, results=list[TeamMessage])
Territories = create_model("Territories", __base__=Reply, results=list[Territory])
Bindings = create_model("Bindings", __base__=Reply, results=list[Binding])
Extensions = create_model("Extensions", __base__=Reply, results=list[Extension])
Runners = create_model("Runners", __base__=Reply, results=list[Runner])
Tools = create_model("Tools", __base__=Reply, results=list[Tool])
TrackRecord = create_model("TrackRecord", __base__=Reply, results=list[WorkersRecord])
