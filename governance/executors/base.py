import logging
import os
import re
import shutil
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from governance.executors.desk import Tool
from governance.executors.meter import Meter
from governance.executors.transcript import Transcript
from governance.rules.agents import Agent
from governance.rules.claims import Claimed, Ending, Failed, Interrupted
from governance.rules.text import excerpt
from governance.workspace.cell import Cell
from governance.workspace.environment import picked
from governance.workspace.git import WorkspaceError
from governance.workspace.processes import Child, Cut

log = logging.getLogger(__name__)


@dataclass
class Job:
    agent: Agent
    prompt: Callable[[str], str]  # given the way to hand in a claim
    cell: Cell
    transcript: Transcript
    meter: Meter
    goal_run: bool = True
    session_id: str | None = None  # the session to reuse, and then the one in use
    team_tools: Sequence[Tool] = ()

    def spawn(self, argv: Sequence[str], env: Mapping[str, str] = {}) -> AbstractContextManager[Child]:
        return self.cell.spawn(argv, env, named=self.agent.command)

    def name_session(self, reported: object) -> None:
        """The name goes into commands and file patterns later."""
        if isinstance(reported, str) and re.fullmatch(r"\w[\w.:-]{0,199}", reported, re.ASCII):
            self.session_id = reported


class WorkerExecutor(ABC):
    """The one thing that the core knows about a runtime."""

    name: ClassVar[str]
    title: ClassVar[str]
    program: ClassVar[tuple[str, ...]] = ()  # what to run when the seat gives no command
    install: ClassVar[str] = ""
    variables: ClassVar[tuple[str, ...]] = ()  # patterns for the server's variables that it needs
    takes_a_model: ClassVar[bool] = True
    has_tools: ClassVar[bool] = False

    def command(self, agent: Agent) -> tuple[str, ...]:
        return agent.command or self.program

    def lacks(self, agent: Agent) -> str | None:
        """Why this seat cannot be run here, if that is known before launch."""
        if not (command := self.command(agent)):
            return f"{agent.name} has no command. Give its seat one."
        # A relative path names a file of the workspace, which does not exist yet.
        if ("/" not in command[0] or command[0].startswith(("/", "~/"))) and not shutil.which(command[0]):
            if command[0].startswith("/") and os.path.isfile(command[0]):  # noqa: PTH113  (pathlib may raise)
                return f"{agent.name} needs the program {command[0]}, which is not executable."
            remedy = f" To get it: {self.install}" if self.install else ""
            return f"{agent.name} needs the program {command[0]}, which the server cannot find.{remedy}"
        return None

    def sign_ins(self) -> list[Path]:
        """Where the user's own copy of the agent keeps its sign-in."""
        return []

    def furnish(self, job: Job) -> dict[str, str]:
        """Put the agent's sign-in and model settings in its private home, and return the variables that it needs."""
        return {}

    def run(self, job: Job) -> Ending:
        keys, named = picked(self.variables), picked(job.agent.env)
        job.cell.home.note_secrets(keys)
        job.transcript.hide([*job.cell.home.secrets, *named.values()])
        job.cell = replace(job.cell, env={**job.cell.env, **keys, **named})
        try:
            ending = self.work(job)
        except Cut as cut:
            ending = cut.cause
        except (WorkspaceError, OSError) as error:
            ending = job.cell.leash.cause or Interrupted("cannot-launch", excerpt(str(error)))
        except Exception as error:
            log.exception("The %s runtime broke down", self.name)
            ending = job.cell.leash.cause or Interrupted("host-error", excerpt(f"Kingdom could not run it: {error!r}"))
        mask = job.transcript.mask
        if isinstance(ending, Claimed):
            lists = tuple(map(mask, ending.artifacts)), tuple(map(mask, ending.risks))
            return Claimed(ending.outcome, mask(ending.summary), *lists)
        return replace(ending, detail=excerpt(mask(ending.detail), 3000))

    @abstractmethod
    def work(self, job: Job) -> Ending: ...


def crashed(status: int, last_words: str) -> Failed:
    how = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
    return Failed(f"The worker {how}. {excerpt(last_words)}".strip())
