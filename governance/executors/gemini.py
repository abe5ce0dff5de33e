"""Gemini CLI, over the Agent Client Protocol."""

import os
from pathlib import Path

from governance.executors.acp import Acp
from governance.executors.agent import only, users_settings
from governance.executors.base import Job
from governance.workspace.environment import assignments


class Gemini(Acp):
    name = "gemini"
    title = "Gemini CLI"
    program = ("gemini",)
    install = "npm install -g @google/gemini-cli"
    variables = (
        *("GEMINI_API_KEY", "GEMINI_MODEL", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"),
        *("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "GOOGLE_GENAI_*"),
    )

    def sign_ins(self) -> list[Path]:
        folder = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini")
        return [folder / "oauth_creds.json", folder / "gemini-credentials.json", folder / ".env"]

    def furnish(self, job: Job) -> dict[str, str]:
        import json5

        home, (oauth, stored_key, dotenv) = job.cell.home, self.sign_ins()
        keys = ("security", "general", "model", "modelConfigs", "privacy")
        settings = users_settings(oauth.with_name("settings.json"), keys, json5.loads)
        env = only(assignments(dotenv), self.variables) | only(job.cell.env, self.variables)
        auth = only(settings.get("security"), ["auth"]).get("auth", {})
        if "GEMINI_API_KEY" in env:
            auth.setdefault("selectedType", "gemini-api-key")
        elif auth.get("selectedType") == "gemini-api-key" and stored_key.is_file():
            home.put(".gemini/gemini-credentials.json", stored_key.read_bytes())
        general = only(settings.get("general"), ["previewFeatures", "maxAttempts"]) | {"enableAutoUpdate": False}
        home.put(".gemini/settings.json", settings | {"security": {"auth": auth}, "general": general})
        home.lend(oauth, ".gemini/oauth_creds.json")
        home.note_secrets(env)
        return env | {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true", "NO_BROWSER": "true"}

    def launch(self, job: Job) -> tuple[list[str], dict[str, str], str | None]:
        model = [f"--model={job.agent.model}"] if job.agent.model else []
        return [*self.command(job.agent), "--acp", "--approval-mode=yolo", *model], self.furnish(job), None
