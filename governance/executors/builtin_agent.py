"""The built-in agent's program: orders on stdin, one JSON event a line on stdout."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from pydantic_ai import Agent, ModelMessagesTypeAdapter, Tool, UsageLimits
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from governance.rules.claims import CLAIM_SCHEMA, NOT_TAKEN, TAKEN, MalformedClaim, read_claim

SHOWN = 30_000
INSTRUCTIONS = (
    "You are a careful software engineer. Read before you edit, keep changes small, and test what you change."
)


def emit(**event: Any) -> None:
    print(json.dumps(event), flush=True)


def shell(command: str, timeout_seconds: int = 600) -> str:
    """Run a shell command in the workspace. Use it to list, read and search files, and to run tests."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        try:
            ending = f"exit status {process.wait(timeout_seconds)}"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            ending = f"stopped after {timeout_seconds} seconds"
        skipped = output.seek(max(0, output.tell() - SHOWN))
        text = output.read(SHOWN).decode(errors="replace")
    return f"{f'[{skipped} earlier bytes left out] ' if skipped else ''}{text}\n[{ending}]"


def write_file(path: str, content: str) -> str:
    """Create or replace a file."""
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content.encode())
    except (OSError, ValueError) as error:
        return f"Not written: {error}"
    return "Written."


def edit_file(path: str, old: str, new: str) -> str:
    """Replace the one place in a file where `old` stands."""
    try:
        text = Path(path).read_bytes().decode()
    except (OSError, ValueError) as error:
        return f"Not read: {error}"
    if text.count(old) != 1:
        return f"Not changed: `old` stands there {text.count(old)} times, and must stand there once."
    return write_file(path, text.replace(old, new))


def submit_claim(**claim: Any) -> str:
    emit(claim=claim)
    try:
        read_claim(claim)
    except MalformedClaim as flaw:
        return NOT_TAKEN.format(flaw)
    return TAKEN


def at_the_desk(url: str, headers: dict[str, str], name: str, /, **arguments: Any) -> str:
    """Call one of the team's tools, which live in the runner."""
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    headers = headers | {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    with build_opener(ProxyHandler({})).open(Request(url, json.dumps(call).encode(), headers)) as response:
        return str(json.load(response)["result"]["content"][0]["text"])


async def main(orders: dict[str, Any]) -> None:
    history = Path(orders["history"])
    provider = OpenAIProvider(base_url=orders["url"], api_key=orders["key"] or "none")
    claim = Tool.from_schema(
        submit_claim, "submit_claim", "Hand in your claim, as the last thing you do.", CLAIM_SCHEMA
    )
    tools = [Tool(function, sequential=True) for function in (shell, write_file, edit_file)]
    url, headers = orders["desk"]
    tools += [
        Tool.from_schema(partial(at_the_desk, url, headers, name), name, description, schema)
        for name, description, schema in orders["team_tools"]
    ]
    model = OpenAIChatModel(orders["model"], provider=provider)
    agent = Agent(model, instructions=INSTRUCTIONS, tools=[*tools, claim], retries=5)
    earlier = ModelMessagesTypeAdapter.validate_json(history.read_bytes()) if history.exists() else []
    unlimited = UsageLimits(request_limit=None)  # the host keeps the limits
    async with agent.iter(orders["prompt"], message_history=earlier, usage_limits=unlimited) as run:
        async for node in run:
            message = getattr(node, "model_response", None) or getattr(node, "request", None)
            for part in message.parts if message else ():
                if isinstance(part, TextPart):
                    emit(kind="message", text=part.content)
                elif isinstance(part, ToolCallPart):
                    emit(kind="tool", text=f"{part.tool_name} {part.args_as_json_str()}")
                elif isinstance(part, ToolReturnPart):
                    emit(kind="result", text=part.model_response_str())
            emit(usage=[run.usage.input_tokens, run.usage.output_tokens])
        history.write_bytes(run.all_messages_json())


if __name__ == "__main__":
    try:
        asyncio.run(main(json.load(sys.stdin.buffer)))
    except AgentRunError as error:
        emit(error=str(error))
