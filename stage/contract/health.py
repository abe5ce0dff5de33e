"""What works on this machine. It looks only: no agent is run and no provider is called."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from django.conf import settings

from governance.backends import backend
from governance.executors.registry import AGENTS, executor_for
from governance.models import Binding, Extension, RunnerRecord, Territory
from governance.rules.agents import Agent
from governance.rules.errors import Refusal
from governance.rules.states import Role, TerritoryStatus
from governance.runtime.vigil import wakefulness
from governance.workspace.confinement.mechanisms import MECHANISMS, choose
from governance.workspace.environment import picked
from governance.workspace.git import Git, WorkspaceError
from governance.workspace.homes import secrets_in
from governance.workspace.inhibitor import Wakefulness
from governance.workspace.workspaces import repository_at

OLDEST_GIT = (2, 38)


class Finding(NamedTuple):
    state: Literal["ok", "note", "broken"]
    subject: str
    words: str


def findings() -> Iterator[Finding]:
    for look in (_git, _confinement, _agents, _workers, _territories, _extensions, _disk, _sleep):
        yield from look()


def _git() -> Iterator[Finding]:
    try:
        version = Git(Path("/"))("--version")
    except WorkspaceError:
        yield Finding("broken", "Git", "It is not installed. Install git 2.38 or later.")
        return
    recent = tuple(map(int, re.findall(r"\d+", version)[:2])) >= OLDEST_GIT
    yield (
        Finding("ok", "Git", version)
        if recent
        else Finding("broken", "Git", f"{version} is too old. Install 2.38 or later.")
    )


def _confinement() -> Iterator[Finding]:
    try:
        mechanism = choose(settings.KINGDOM_SITE.confinement)
    except Refusal as refusal:
        yield Finding("broken", "Confinement", refusal.message)
    else:
        yield Finding("ok", "Confinement", mechanism.name)
        yield from (Finding("note", "Confinement", gap) for gap in mechanism.gaps())
    if MECHANISMS and (fault := MECHANISMS[0].fault()):
        yield Finding("note", "Confinement", f"{MECHANISMS[0].name} does not work ({fault}). {MECHANISMS[0].remedy}")


def _agents() -> Iterator[Finding]:
    for agent in AGENTS:
        if agent.lacks(Agent(agent.title, agent.name)):
            yield Finding("note", agent.title, f"Not installed. To get it: {agent.install}")
        elif any(path.exists() for path in agent.sign_ins()) or any(secrets_in(picked(agent.variables))):
            yield Finding("ok", agent.title, f"{shutil.which(agent.program[0])}, with a sign-in or a key")
        else:
            remedy = f"Unless its settings hold a key, run `{agent.program[0]}` and sign in, or export its API key."
            yield Finding("note", agent.title, f"Installed, but no sign-in file or key was found. {remedy}")


def trouble_of(seat: Binding) -> str | None:
    """Why no runner can give this seat work."""
    try:
        executor_for(seat.agent)
    except Refusal as refusal:
        return None if any(seat.pk in each.workers for each in RunnerRecord.objects.elsewhere()) else refusal.message
    return None


def _workers() -> Iterator[Finding]:
    workers = Binding.objects.seated(Role.WORKER)
    if not workers:
        yield Finding("note", "Workers", "None is seated yet.")
    for seat in workers:
        try:
            executor = executor_for(seat.agent)
        except Refusal as refusal:
            yield Finding("broken", f"Worker {seat}", refusal.message)
            continue
        if seat.held_until:
            yield Finding("note", f"Worker {seat}", f"On hold. {seat.hold_reason}")
        elif unset := set(seat.env) - picked(seat.env).keys():
            yield Finding("note", f"Worker {seat}", f"These variables are not set: {', '.join(sorted(unset))}.")
        else:
            yield Finding("ok", f"Worker {seat}", executor.title)


def of_the_folder(territory: Territory) -> Iterator[Finding]:
    path, subject = territory.workspace_path, f"Territory {territory}"
    if not path or (backend().is_shared and territory.home not in (None, settings.KINGDOM_HOME_ID)):
        return  # it has none on this machine
    try:
        if not Path(path).is_dir():
            raise WorkspaceError(f"The folder {path} is gone.")
        if territory.branch and not repository_at(path).git.tip(territory.branch):
            raise WorkspaceError(f"The branch {territory.branch} has no commit.")
    except WorkspaceError as error:
        yield Finding("broken", subject, str(error))
    else:
        yield Finding("ok", subject, path)


def _territories() -> Iterator[Finding]:
    for territory in Territory.objects.filter(status=TerritoryStatus.ACTIVE):
        yield from of_the_folder(territory)


def _extensions() -> Iterator[Finding]:
    for row in Extension.objects.filter(enabled=True).order_by("pk"):
        yield Finding("note" if row.faults else "ok", f"Extension {row}", " ".join(row.faults.values()) or "It works.")


def _disk() -> Iterator[Finding]:
    home = settings.KINGDOM_HOME
    free = shutil.disk_usage(home).free / 1e9
    yield Finding("ok" if free > 1 else "broken", "Disk", f"{free:.1f} GB free for {home}")
    if any((home / "set-aside").iterdir()):
        yield Finding(
            "note", "Disk", f"{home / 'set-aside'} holds files that could not be committed. Look, then delete."
        )


def _sleep() -> Iterator[Finding]:
    state = wakefulness()
    words = {
        Wakefulness.DISABLED: "The machine may fall asleep. KINGDOM_PREVENT_IDLE_SLEEP=true keeps it awake.",
        Wakefulness.IDLE: "Nothing runs or is scheduled, so the machine may fall asleep.",
        Wakefulness.ACQUIRING: "Kingdom is asking the system to stay awake.",
        Wakefulness.ACTIVE: "The machine is kept from idle sleep. Closing its lid still sends it to sleep.",
        Wakefulness.ERROR: "The system has refused to stay awake. Kingdom keeps asking.",
        Wakefulness.UNSUPPORTED: "Kingdom cannot keep this machine awake. It needs systemd-inhibit or caffeinate.",
    }
    works = state in (Wakefulness.IDLE, Wakefulness.ACQUIRING, Wakefulness.ACTIVE)
    yield Finding("ok" if works else "note", f"Keeping awake: {state}", words[state])
