"""Claude Code, in its headless mode."""

from contextlib import suppress

import orjson

from governance.executors import desk
from governance.executors.base import Job, WorkerExecutor, crashed
from governance.executors.streams import Lines, Tail
from governance.rules.claims import Ending, Failed, Interrupted
from governance.rules.prompts import prompt
from governance.rules.text import excerpt
from governance.workspace.processes import STDOUT


class Claude(WorkerExecutor):
    name = "claude"
    title = "Claude Code"
    program = ("claude",)
    variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")

    def work(self, job: Job) -> Ending:
        with desk.ticket() as ticket:
            config = job.private / "mcp.json"
            server = {"type": "http", "url": ticket.url, "headers": ticket.headers}
            config.write_bytes(orjson.dumps({"mcpServers": {desk.SERVER_NAME: server}}))
            argv = [
                *self.command(job.agent),
                *("--print", "--output-format", "stream-json", "--verbose", "--setting-sources", "user"),
                *("--strict-mcp-config", "--mcp-config", str(config), "--permission-mode", "acceptEdits"),
                *("--allowedTools", f"Bash,mcp__{desk.SERVER_NAME}"),
                *([f"--model={job.agent.model}"] if job.agent.model else []),
            ]
            lines, errors, result = Lines(), Tail(), {}
            with job.cell.spawn(argv, {"ENABLE_TOOL_SEARCH": "false", "DISABLE_AUTOUPDATER": "1"}) as child:
                for stream, chunk in child.output(prompt(job.brief, desk.HOW_TO_CLAIM).encode()):
                    if stream != STDOUT:
                        errors.add(chunk)
                        continue
                    for line in lines.add(chunk):
                        with suppress(orjson.JSONDecodeError):
                            if (event := orjson.loads(line))["type"] == "result":
                                result, job.session_id = event, event["session_id"]
                status = child.status()
        if ticket.claim:
            return ticket.claim
        if result.get("api_error_status"):
            return Interrupted("provider-refused", excerpt(result["result"]))
        return crashed(status, errors.text) if status else Failed("The worker ended without a claim.")
