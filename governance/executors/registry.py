from governance.executors.base import WorkerExecutor
from governance.executors.claude import Claude
from governance.executors.command import Command
from governance.rules.agents import Agent
from governance.rules.errors import Code, Refusal

EXECUTORS: dict[str, WorkerExecutor] = {executor.name: executor for executor in (Claude(), Command())}


def executor_for(agent: Agent) -> WorkerExecutor:
    executor = EXECUTORS.get(agent.runtime or "")
    if executor is None:
        raise Refusal(Code.EXECUTOR_UNAVAILABLE, f"{agent.name} needs a runtime_type: one of {', '.join(EXECUTORS)}.")
    if lack := executor.lacks(agent):
        raise Refusal(Code.EXECUTOR_UNAVAILABLE, lack)
    return executor


def installed() -> list[WorkerExecutor]:
    """The runtimes whose own program is on this machine."""
    return [executor for executor in EXECUTORS.values() if not executor.lacks(Agent(executor.title, executor.name))]
