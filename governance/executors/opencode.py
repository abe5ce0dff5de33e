"""OpenCode, over the Agent Client Protocol."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import orjson

from governance.executors.acp import Acp
from governance.executors.agent import Json, only, users_settings
from governance.executors.base import Job
from governance.executors.meter import amount, dollars
from governance.rules.limits import Usage
from governance.workspace.environment import picked

MODEL_SETTINGS = ("model", "small_model", "provider", "enabled_providers", "disabled_providers")
HEADLESS = {
    "autoupdate": False,
    "share": "disabled",
    "snapshot": False,
    "permission": {"*": "allow", "question": "deny"},
}
# Run in the cell, since the worker can write that database and so the host must not open it.
READ_USAGE = """
import json, os, sqlite3
ledger = sqlite3.connect(os.path.expanduser("~/.local/share/opencode/opencode.db"))
print(json.dumps(ledger.execute('''SELECT total(tokens_input + tokens_cache_read + tokens_cache_write),
    total(tokens_output + tokens_reasoning), total(cost) FROM session''').fetchone()))
"""


def _users(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default, "opencode")


class OpenCode(Acp):
    name = "opencode"
    title = "OpenCode"
    program = ("opencode",)
    install = "npm install -g opencode-ai"
    variables = (
        *("OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "DEEPSEEK_API_KEY"),
        *("GOOGLE_GENERATIVE_AI_API_KEY", "OPENCODE_DISABLE_*"),
    )

    def sign_ins(self) -> list[Path]:
        return [_users("XDG_DATA_HOME", ".local/share") / "auth.json"]

    def furnish(self, job: Job) -> dict[str, str]:
        import json5

        home, folder = job.cell.home, _users("XDG_CONFIG_HOME", ".config")
        sources = ["config.json", "opencode.json", "opencode.jsonc", os.environ.get("OPENCODE_CONFIG", "")]
        settings: Json = {}
        for source in sources:
            settings |= users_settings(folder / source, MODEL_SETTINGS, json5.loads)
        settings |= only(json5.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}"), MODEL_SETTINGS)

        def inline(found: re.Match[str]) -> str:
            return orjson.dumps((folder / Path(found[1]).expanduser()).read_text().strip()).decode()[1:-1]

        text = re.sub(r"\{file:([^}]+)\}", inline, orjson.dumps(settings | HEADLESS).decode())
        home.put(".config/opencode/opencode.json", orjson.loads(text))
        recent = users_settings(_users("XDG_STATE_HOME", ".local/state") / "model.json", ["recent"], orjson.loads)
        home.put(".local/state/opencode/model.json", recent)
        home.lend(self.sign_ins()[0], ".local/share/opencode/auth.json")
        env = picked(re.findall(r"\{env:(?!KINGDOM_)(\w+)\}", text))
        home.secrets.update(env.values())
        return env

    def launch(self, job: Job) -> tuple[list[str], dict[str, str], str | None]:
        return [*self.command(job.agent), "acp"], self.furnish(job), job.agent.model

    def logged_usage(self, job: Job) -> Usage | None:
        """Over the protocol it reports only the last step of a turn."""
        with suppress(ValueError, TypeError):
            read, written, cost = orjson.loads(job.cell.ask([sys.executable, "-I", "-S", "-c", READ_USAGE]))
            return Usage(amount(read), amount(written), dollars(cost))
        return None
