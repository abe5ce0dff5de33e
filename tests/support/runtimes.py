"""Each agent as a user would have set it up, but pointed at the scripted model, with a dummy key and telemetry off."""

import json
import shutil
from pathlib import Path

from tests.support.machine import AS_STARTED, own_agent
from tests.support.repos import write

KEY = "dummy-key-for-tests"
NAMES = ["claude", "codex", "gemini", "opencode", "acp", "builtin"]
if DSH := AS_STARTED.get("KINGDOM_TEST_DSH"):  # it needs a newer Node than the others, so it is run on request
    NAMES.append("dsh")


def claude(home, url):
    write(home, {".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": url}})})
    env = {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MAX_RETRIES": "2"}
    return env, {"command": [str(own_agent("claude"))]}


def codex(home, url):
    config = f"""
        model = "scripted"
        model_provider = "mock"
        analytics.enabled = false
        [model_providers.mock]
        name = "mock"
        base_url = "{url}/v1"
        env_key = "MOCK_API_KEY"
        wire_api = "responses"
        stream_max_retries = 0
    """
    write(home, {".codex/config.toml": config})
    return {"MOCK_API_KEY": KEY}, {"command": [str(own_agent("codex"))]}


def gemini(home, url):
    settings = {"privacy": {"usageStatisticsEnabled": False}, "general": {"maxAttempts": 1}}
    write(
        home, {".gemini/settings.json": f"// mine\n{json.dumps(settings)}", ".gemini/.env": f"GEMINI_API_KEY={KEY}\n"}
    )
    return {"GOOGLE_GEMINI_BASE_URL": url}, {"command": [str(own_agent("gemini"))], "model": "gemini-2.5-pro"}


def opencode(home, url):
    options = {"baseURL": f"{url}/v1", "apiKey": "{env:MOCK_API_KEY}"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}, "pinned": {}}}
    config = {"model": "mock/scripted", "provider": {"mock": provider}, "enabled_providers": ["mock"]}
    write(home, {".config/opencode/opencode.jsonc": json.dumps(config)})
    env = {
        f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    }
    # It installs a package of its own in the background, which the tests need not wait for.
    env |= {"MOCK_API_KEY": KEY, "npm_config_registry": f"{url}/no-packages"}
    return env, {"command": [str(own_agent("opencode"))]}


def acp(home, url):
    env, seat = gemini(home, url)
    return env, {"command": [*seat["command"], "--acp", f"--model={seat['model']}"]}


def builtin(home, url):
    return {"MOCK_API_KEY": KEY}, {"endpoint": f"{url}/v1", "model": "scripted", "env": ["MOCK_API_KEY"]}


def dsh(home, url):
    node = Path(shutil.which("node", path=AS_STARTED["PATH"])).parent
    write(home, {".dsh/.credentials.yaml": f"DEEPSEEK_API_KEY: {KEY}\n"})
    return {"DEEPSEEK_BASE_URL": url, "PATH": f"{node}:/usr/bin:/bin"}, {"command": [DSH]}
