"""The fields of each command."""

import re
from pathlib import PurePath
from typing import Any

from pathspec import GitIgnoreSpec
from rest_framework import serializers

from governance.executors.registry import EXECUTORS
from governance.rules.cron import Rule, zones
from governance.rules.errors import Code
from governance.rules.permissions import Permission
from governance.rules.states import PEOPLES_ROLES, Decision, Role
from stage.contract.fields import (
    Amount,
    Argument,
    Fields,
    Group,
    Json,
    Many,
    Name,
    Named,
    Switch,
    Text,
    Whole,
    Word,
)


class Body(Fields):
    tolerated = frozenset({"session_id"})  # dsh-kingdom's clients send it. It proves nothing, so it is ignored.


class OnTask(Body):
    task_id = Name(required=True)


class Limits(Group):
    seconds = Amount()
    silence_seconds = Amount()
    turns = Whole(most=1000)
    tokens = Whole(most=10**15)
    cost_usd = Amount()


class TerritoryLimits(Limits):
    daily_seconds = Amount()
    daily_turns = Whole()
    daily_tokens = Whole(most=10**15)
    daily_cost_usd = Amount()


class Handover(Group):
    territory_id = Name()
    worker_binding_id = Name()
    permission = Word(Permission)
    references = Many(Text(2000, required=True), 50)


def inside(path: str) -> str:
    parts = PurePath(path).parts
    if path.startswith("/") or not parts or any(part == ".." or "**" in part != "**" for part in parts):
        raise serializers.ValidationError(f"{path} must be a path inside the territory's folder")
    return path


class Check(Group):
    name = Name(required=True)
    command = Text(20_000, required=True)
    report = Name()
    hidden = Switch()
    timeout_seconds = Amount()

    def validate_report(self, path: str | None) -> str | None:
        return path and inside(path)


class Autopilot(Fields):
    rework = Whole(0, 20)
    accept = Switch()

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        return {"rework": 2 if given.get("rework") is None else given["rework"], "accept": given.get("accept", False)}


def _require_different(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise serializers.ValidationError("must have different names")


class Checked(Body):
    checks = Many(Check(), 50)

    def validate_checks(self, checks: list[dict[str, Any]]) -> list[dict[str, Any]]:
        _require_different([check["name"] for check in checks])
        return checks


class Tag(Named):
    """A name alone stands for a tag with no hint."""

    name = Text(32, required=True)
    prompt_prefix = Text(200)


class Content(Checked):
    description = Text()
    acceptance_criteria = Text()
    prompt = Text()
    territory_id = Name()
    permission = Word(Permission)
    model = Name()
    goal_run = Switch()
    reuse_session = Switch()
    handover = Handover()
    limits = Limits()
    team_run = Switch()
    tags = Many(Tag(), 8)
    depends_on = Many(Name(required=True), 200)

    def validate_tags(self, tags: list[dict[str, str]]) -> list[dict[str, str]]:
        _require_different([tag["name"].casefold() for tag in tags])
        return tags

    def validate_depends_on(self, task_ids: list[str]) -> list[str]:
        return list(dict.fromkeys(task_ids))


class Plan(Content):
    title = Name(required=True)
    backlog = Switch()
    parent_task_id = Name()


class UpdateTask(OnTask, Content):
    title = Name(nullable=False)


class Move(OnTask):
    backlog = Switch(required=True)


class SetParent(OnTask):
    parent_task_id = Name()


class Confirm(OnTask):
    digest = Name(required=True)


class Assign(OnTask):
    worker_binding_id = Name()


class Start(OnTask):
    wait = Switch()


class Review(OnTask):
    decision = Word(Decision, required=True, code=Code.INVALID_DECISION)
    reason = Text()
    attempt_no = Whole()


class Reasoned(OnTask):
    reason = Text()


class AcceptTree(Reasoned):
    revision = Whole(0, 2**63 - 1)


class Timed(Fields):
    cron = Name()
    time_zone = Name()

    def validate_cron(self, text: str | None) -> str | None:
        try:
            return " ".join(text.split()) if text and Rule.read(text) else None
        except ValueError as flaw:
            raise serializers.ValidationError(str(flaw)) from None

    def validate_time_zone(self, name: str | None) -> str | None:
        if name and name.lower() not in zones():
            raise serializers.ValidationError("must be the IANA name of a zone, such as Europe/Berlin")
        return name and zones()[name.lower()]


class SetSchedule(OnTask, Timed):
    enabled = Switch()
    despite_review = Switch()


class Reassign(Assign):
    reason = Text()


class Rerun(Reassign):
    from_branch = Switch()


class OnExecution(Body):
    execution_id = Name(required=True)
    reason = Text()


class OnTerritory(Body):
    territory_id = Name(required=True)


class TerritorySettings(Checked):
    workspace_path = Text(4096)
    remote = Text(2000)
    summary = Text()
    supervisor_binding_id = Name()
    branch = Name()
    setup = Text()
    carry = Many(Name(required=True), 100)
    limits = TerritoryLimits()
    protected_paths = Many(Name(required=True), 200)
    landing = Word(["merge", "branch"])
    autopilot = Autopilot(required=False, allow_null=True)

    def validate_carry(self, patterns: list[str]) -> list[str]:
        return [inside(pattern) for pattern in patterns]

    def validate_protected_paths(self, patterns: list[str]) -> list[str]:
        try:
            GitIgnoreSpec.from_lines(patterns)
        except (ValueError, re.error) as error:
            raise serializers.ValidationError(f"must be patterns as in .gitignore ({error})") from error
        return patterns

    def validate_landing(self, landing: str | None) -> str:
        return landing or "merge"


class CreateTerritory(TerritorySettings):
    name = Name(required=True)


class UpdateTerritory(OnTerritory, TerritorySettings):
    name = Name(nullable=False)


class OnBinding(Body):
    binding_id = Name(required=True)


class SeatSettings(Body):
    session_id = Name()
    runtime_type = Word(list(EXECUTORS))
    command = Many(Argument())
    model = Name()
    endpoint = Name()
    env = Many(Name(required=True), 200)

    def validate_command(self, command: list[str]) -> list[str]:
        if command and not command[0].strip():
            raise serializers.ValidationError("must begin with a program")
        return command

    def validate_endpoint(self, address: str | None) -> str | None:
        if address and not re.fullmatch(r"https?://[^\s@]+", address):
            raise serializers.ValidationError("must be an http or https address, with no password in it")
        return address

    def validate_env(self, names: list[str]) -> list[str]:
        if not all(re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) for name in names):
            raise serializers.ValidationError("must list the names of variables, without their values")
        if any(name.startswith("KINGDOM_") for name in names):
            raise serializers.ValidationError("must not pass on Kingdom's own variables")
        return names


class Bind(SeatSettings):
    role_type = Word(Role, required=True)
    role_name = Name()


class UpdateBinding(OnBinding, SeatSettings):
    role_name = Name(nullable=False)


class CreateToken(Body):
    roles = Many(Word(Role, required=True), required=True)
    name = Name()
    seat_id = Name()


class RevokeToken(Body):
    token_id = Name(required=True)


class OnPerson(Body):
    username = Text(150, required=True)


class Person(OnPerson):
    password = Argument(1000)
    roles = Many(Word([*PEOPLES_ROLES], required=True))


class Drain(Body):
    runner_id = Name(required=True)
    draining = Switch()


class UpdateExtension(Body):
    extension_id = Name(required=True)
    enabled = Switch()
    settings = Json()


class ExtensionAction(Body):
    extension_id = Name(required=True)
    action = Name(required=True)
    task_id = Name()
    payload = Json()
