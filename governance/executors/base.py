import logging
import shutil
import signal
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from governance.rules.agents import Agent
from governance.rules.claims import Ending, Failed, Interrupted
from governance.rules.prompts import Brief
from governance.rules.text import excerpt
from governance.workspace.cell import Cell
from governance.workspace.processes import Cut

log = logging.getLogger(__name__)


@dataclass
class Job:
    agent: Agent
    brief: Brief
    cell: Cell
    private: Path
    session_id: str | None = None


class WorkerExecutor(ABC):
    """The one thing that the core knows about a runtime."""

    name: ClassVar[str]
    title: ClassVar[str]
    program: ClassVar[tuple[str, ...]] = ()  # what to run when the seat gives no command
    variables: ClassVar[tuple[str, ...]] = ()  # the server's variables that this runtime needs

    def command(self, agent: Agent) -> tuple[str, ...]:
        return agent.command or self.program

    def lacks(self, agent: Agent) -> str | None:
        """Why this seat cannot be run here, if that is known before launch."""
        if not (command := self.command(agent)):
            return f"{agent.name} has no command. Give its seat one."
        # A relative path names a file of the workspace, which does not exist yet.
        if ("/" not in command[0] or command[0].startswith("/")) and not shutil.which(command[0]):
            return f"{agent.name} needs the program {command[0]}, which the server cannot find."
        return None

    def run(self, job: Job) -> Ending:
        try:
            return self.work(job)
        except Cut as cut:
            return cut.cause
        except Exception as error:
            log.exception("The %s runtime broke down", self.name)
            return job.cell.leash.cause or Interrupted("host-error", excerpt(f"Kingdom could not run it: {error!r}"))

    @abstractmethod
    def work(self, job: Job) -> Ending: ...


def crashed(status: int, last_words: str) -> Failed:
    how = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
    return Failed(f"The worker {how}. {excerpt(last_words)}".strip())
