from governance.executors.acp import Acp
from governance.executors.base import Job, WorkerExecutor
from governance.executors.builtin import Builtin
from governance.executors.claude import Claude
from governance.executors.codex import Codex
from governance.executors.command import Command
from governance.executors.dsh import Dsh
from governance.executors.gemini import Gemini
from governance.executors.opencode import OpenCode
from governance.rules.agents import Agent
from governance.rules.errors import Code, Refusal
from governance.workspace.environment import picked

AGENTS = (Claude(), Codex(), Gemini(), OpenCode(), Dsh())


class AnyAcp(Acp):
    """An adapter such as `codex-acp` is lent the sign-in of the agent that it is named after."""

    def furnish(self, job: Job) -> dict[str, str]:
        programs = [word.rpartition("/")[2] for word in job.agent.command]
        for agent in AGENTS:
            if any(program == agent.name or program.startswith(f"{agent.name}-") for program in programs):
                env = picked(agent.variables)
                job.cell.home.note_secrets(env)
                return env | agent.furnish(job)
        return {}


EXECUTORS: dict[str, WorkerExecutor] = {each.name: each for each in (*AGENTS, Builtin(), AnyAcp(), Command())}


def executor_for(agent: Agent) -> WorkerExecutor:
    executor = EXECUTORS.get(agent.runtime or "")
    if executor is None:
        raise Refusal(Code.EXECUTOR_UNAVAILABLE, f"{agent.name} needs a runtime_type: one of {', '.join(EXECUTORS)}.")
    if lack := executor.lacks(agent):
        raise Refusal(Code.EXECUTOR_UNAVAILABLE, lack)
    return executor


def installed() -> list[WorkerExecutor]:
    """The agents whose own program is on this machine."""
    return [agent for agent in AGENTS if not agent.lacks(Agent(agent.title, agent.name))]


def can_run(agent: Agent) -> bool:
    executor = EXECUTORS.get(agent.runtime or "")
    return bool(executor and not executor.lacks(agent))
