"""Kingdom's own small agent, for any OpenAI-compatible endpoint. It runs confined, in a process of its own."""

import importlib.util
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import orjson

import governance
from governance.executors.agent import AgentExecutor, Messages, Turn, blame, text_of
from governance.executors.base import Job
from governance.executors.desk import Ticket
from governance.executors.meter import amount
from governance.executors.transcript import Kind
from governance.rules.agents import Agent
from governance.rules.claims import Failed, Interrupted, MalformedClaim
from governance.rules.limits import Usage
from governance.workspace.confinement.bounds import Access


def _endpoint(agent: Agent) -> tuple[str | None, str]:
    """The address and its key. OPENAI_API_KEY never goes to an address that the seat chose."""
    own_key = next((os.environ[name] for name in agent.env if name.endswith("KEY") and name in os.environ), "")
    if agent.endpoint:
        return agent.endpoint, own_key
    return os.environ.get("OPENAI_BASE_URL"), own_key or os.environ.get("OPENAI_API_KEY", "")


class Builtin(AgentExecutor):
    name = "builtin"
    title = "Built-in agent"
    program = (sys.executable, "-P", "-m", "governance.executors.builtin_agent")
    install = "install Kingdom with its `builtin` extra"

    def lacks(self, agent: Agent) -> str | None:
        if not importlib.util.find_spec("pydantic_ai"):
            return f"{agent.name} needs pydantic-ai: {self.install}."
        if not agent.model or not any(_endpoint(agent)):
            return f"{agent.name} needs a seat with a model, and an endpoint or OPENAI_API_KEY."
        return None

    @contextmanager
    def conversation(self, job: Job, ticket: Ticket) -> Iterator[Turn]:
        if not (job.session_id and job.cell.home.find(f"{job.session_id}.json")):
            job.session_id = uuid.uuid4().hex
        url, key = _endpoint(job.agent)
        job.transcript.hide([key])
        # The key goes in on stdin, so that the model's shell commands do not inherit it.
        env = {name: value for name, value in job.cell.env.items() if not key or value != key}
        job.cell = replace(job.cell.granting(Access.READ, Path(governance.__file__).parent), env=env)
        orders = {
            "url": url,
            "key": key,
            "model": job.agent.model,
            "history": f"{job.cell.home.path}/{job.session_id}.json",
            "desk": [ticket.url, ticket.headers],
            "team_tools": [[tool.name, tool.description, tool.schema] for tool in ticket.team_tools],
        }

        def turn(text: str) -> Failed | Interrupted | None:
            with job.spawn(self.command(job.agent)) as child:
                messages, trouble = Messages(job, child), None
                for event in messages.read(orjson.dumps(orders | {"prompt": text})):
                    match event:
                        case {"kind": Kind.MESSAGE | Kind.TOOL | Kind.RESULT as kind}:
                            job.transcript.add(Kind(kind), text_of(event))
                        case {"usage": [read, written]}:
                            job.meter.report(Usage(amount(read), amount(written)))
                        case {"claim": claim}:
                            with suppress(MalformedClaim):
                                ticket.hand_in(claim)
                        case {"error": error}:
                            trouble = blame(text_of(error))
                return trouble or messages.crash()

        yield turn
