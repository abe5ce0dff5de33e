"""What to paste to give each agent Kingdom's tools. Each is for the user's own settings, so no token is committed."""

import json
from typing import NamedTuple

from governance.executors import dsh

BEARER = "Bearer TOKEN"


class Recipe(NamedTuple):
    agent: str
    text: str
    file: str | None = None


def recipes(url: str) -> list[Recipe]:
    patch = [dsh.tools_patch(url, {"Authorization": BEARER})]
    over_http = f"mcp add --scope user --transport http kingdom '{url}' --header 'Authorization: {BEARER}'"
    return [
        Recipe("Claude Code", f"claude {over_http}"),
        Recipe(
            "Codex",
            f"export KINGDOM_TOKEN=TOKEN; codex mcp add kingdom --url '{url}' --bearer-token-env-var KINGDOM_TOKEN",
        ),
        Recipe("Gemini CLI", f"gemini {over_http}"),
        Recipe("OpenCode", f"opencode mcp add kingdom --url '{url}' --header 'Authorization={BEARER}'"),
        Recipe("DeepSeek Harness", json.dumps(patch), "dsh --patch FILE"),
    ]
