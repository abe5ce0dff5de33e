"""What the agent runtimes share: a claim handed in by tool, and turns until there is one."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, ClassVar

import orjson

from governance.executors import desk
from governance.executors.base import Job, WorkerExecutor, crashed
from governance.executors.desk import Ticket
from governance.executors.streams import Lines, Tail
from governance.executors.transcript import Kind
from governance.rules.claims import Ending, Failed, Interrupted
from governance.rules.limits import PROVIDER_REFUSED
from governance.rules.teams import LEAD_ENDED
from governance.rules.text import excerpt
from governance.workspace.git import WorkspaceError
from governance.workspace.processes import QUIET, STDOUT, Child, Cut

Json = dict[str, Any]
Turn = Callable[[str], Failed | Interrupted | None]  # None: the agent ended its turn in good order

CARRY_ON = (
    f"You ended your turn without a claim. If the task is not finished, go on with it. Then call {desk.TOOL}: "
    "with COMPLETED if it is done, or with FAILED or BLOCKED and the reason."
)
REFUSAL = re.compile(
    r"\b(40[1-3]|429|5\d\d)\b|rate.?limit|quota|usage limit|credit|billing|overloaded|capacity|high demand"
    r"|unauthori[sz]ed|authenticat|\bauth\b|api.?key|log ?in|connect|fetch failed|network|timed out",
    re.IGNORECASE,
)


class AgentExecutor(WorkerExecutor):
    can_continue: ClassVar[bool] = True
    has_tools = True

    @abstractmethod
    def conversation(self, job: Job, ticket: Ticket) -> AbstractContextManager[Turn]:
        """Furnish the agent's home and open a session: `job.session_id` if the agent still has it, else a new one."""

    def work(self, job: Job) -> Ending:
        with desk.ticket(job.team_tools) as ticket:
            try:
                return self._converse(job, ticket)
            except Cut as cut:
                if ticket.claim and cut.cause == LEAD_ENDED:  # it had reported, and was only taking its leave
                    return ticket.claim
                raise

    def _converse(self, job: Job, ticket: Ticket) -> Ending:
        turns = int(job.meter.limits["turns"]) if job.goal_run and self.can_continue else 1
        text = job.prompt(desk.HOW_TO_CLAIM)
        with self.conversation(job, ticket) as turn:
            job.transcript.hide([ticket.secret, *job.cell.home.secrets])
            for _ in range(turns):
                job.meter.begin_turn()
                job.transcript.add(Kind.PROMPT, text)
                trouble = turn(text)
                job.cell.leash.check()
                if ending := ticket.claim or trouble:
                    return ending
                text = CARRY_ON
        flaw = f" Its claim was malformed: {ticket.flaw}." if ticket.flaw else ""
        return Failed(f"The worker ended {'its turn' if turns == 1 else f'{turns} turns'} without a claim.{flaw}")


def blame(error: str) -> Failed | Interrupted:
    """Most agents pass on a provider's refusal only as text."""
    return refused(error) if REFUSAL.search(error) else Failed(f"The agent gave up: {excerpt(error)}")


def refused(error: str) -> Interrupted:
    return Interrupted(PROVIDER_REFUSED, f"The model provider refused service: {excerpt(error, 500)}")


class Messages:
    """The JSON objects that an agent prints, one a line. All else that it prints goes into the transcript."""

    def __init__(self, job: Job, child: Child) -> None:
        self._job, self._child, self._errors = job, child, Tail()

    def read(self, feed: bytes | None) -> Iterator[Json]:
        """An empty object stands for a quiet moment."""
        lines = Lines()
        for stream, chunk in self._child.output(feed):
            if stream == QUIET:
                yield {}
            elif stream == STDOUT:
                self._job.meter.heard()
                yield from self._objects(lines.add(chunk))
            else:
                self._errors.add(chunk)
                self._job.transcript.stream(Kind.OUTPUT, chunk, stream)
        yield from self._objects(lines.add(b"\n"))

    def _objects(self, lines: bytes) -> Iterator[Json]:
        for piece in re.split(rb"(?m)^(\{.*)", lines) if b"{" in lines else [lines]:
            with suppress(orjson.JSONDecodeError):
                if piece.startswith(b"{"):
                    yield orjson.loads(piece)
                    continue
            if piece.strip():
                self._job.transcript.stream(Kind.OUTPUT, piece, STDOUT)

    @property
    def last_words(self) -> str:
        return self._job.transcript.mask(self._errors.text)

    def crash(self) -> Failed | None:
        status = self._child.status()
        return crashed(status, self.last_words) if status else None


def text_of(content: object) -> str:
    """The text in a message's content, in any of the shapes that agents give it."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("content"))
    return content if isinstance(content, str) else ""


def call_of(name: object, arguments: object) -> str:
    if isinstance(arguments, dict) and isinstance(arguments.get("command"), str):
        return f"$ {arguments['command']}"
    return f"{name} {orjson.dumps(arguments).decode() if arguments else ''}"


def users_settings(path: Path, keys: Sequence[str], parse: Callable[[str], Any]) -> Json:
    """Only these keys of one of the user's settings files: the rest may hold hooks, and tokens for MCP servers."""
    if not path.is_file():
        return {}
    try:
        return only(parse(text), keys) if (text := path.read_text(encoding="utf-8-sig").strip()) else {}
    except Exception as error:  # each parser has its own
        raise WorkspaceError(f"The agent's settings in {path} cannot be read: {error}") from error


def only(settings: object, keys: Sequence[str]) -> Json:
    return {key: settings[key] for key in keys if key in settings} if isinstance(settings, Mapping) else {}
