import os
from typing import Any

from django.conf import settings

from governance.actions.entry import Entry, Receipt, action
from governance.bells import Bell
from governance.models import Execution, Territory
from governance.rules.errors import Code, Refusal
from governance.rules.events import EventType
from governance.rules.states import Role, TerritoryStatus
from governance.workspace.places import survey, survey_remote


def _survey(fields: dict[str, Any]) -> dict[str, Any]:
    """Resolve the folder, and settle the branch that tasks start from."""
    if not fields.keys() & {"workspace_path", "branch", "remote"}:
        return {}
    known = Territory.objects.require(fields["territory_id"]) if "territory_id" in fields else Territory()
    path, remote = fields.get("workspace_path", known.workspace_path), fields.get("remote", known.remote)
    real_path = path and os.path.realpath(os.path.expanduser(path))  # noqa: PTH111  (pathlib may raise)
    branch = fields.get("branch", known.branch if (real_path, remote) == (known.workspace_path, known.remote) else None)
    if path and remote:
        raise Refusal(Code.INVALID_INPUT, "remote: a territory has a folder or a remote, and not both.")
    if remote:
        return {"branch": survey_remote(remote, branch), "home": None}
    if path is None:
        if branch:
            raise Refusal(Code.INVALID_INPUT, "branch: only a territory with a git repository has one.")
        return {"branch": None, "home": None}
    folder, branch = survey(path, branch, settings.KINGDOM_HOME)
    return {"workspace_path": str(folder), "branch": branch, "home": settings.KINGDOM_HOME_ID}


def _check(entry: Entry, fields: dict[str, Any]) -> None:
    if "name" in fields and Territory.objects.filter(name=fields["name"]).exists():
        raise Refusal(Code.NAME_TAKEN, f"There is a territory named {fields['name']} already.")
    supervisor = fields.get("supervisor_binding_id")
    if supervisor and not entry.find_seat(Role.SUPERVISOR, supervisor):
        raise Refusal(Code.BINDING_NOT_FOUND, f"There is no Supervisor seat {supervisor}.")


def _require_still(territory: Territory) -> None:
    if Execution.objects.live().filter(task__territory=territory).exists():
        raise Refusal(Code.TERRITORY_IN_USE, f"{territory} has a live execution. Abort it or let it end first.")


@action(Role.OWNER, _survey)
def create(entry: Entry, /, **fields: Any) -> Receipt:
    _check(entry, fields)
    territory = Territory(**fields)
    event = entry.log(
        EventType.TERRITORY_CREATED,
        entry.acting(Role.OWNER),
        territory,
        name=territory.name,
        workspace_path=territory.workspace_path,
    )
    Territory.objects.found(territory, event)
    entry.ring(Bell.RUNNERS)
    return Receipt(f"The territory {territory} is created.", territory=territory)


@action(Role.OWNER, _survey)
def update(entry: Entry, /, *, territory_id: str, **changes: Any) -> Receipt:
    territory = Territory.objects.require(territory_id)
    if changes := territory.differences(changes):
        changes_kind = "branch" in changes and not (changes["branch"] and territory.branch)
        if changes_kind or changes.keys() & {"workspace_path", "remote"}:
            _require_still(territory)
        _check(entry, changes)
        entry.log(
            EventType.TERRITORY_UPDATED,
            entry.acting(Role.OWNER),
            territory,
            name=territory.name,
            changed=sorted(changes),
        )
        Territory.objects.amend(territory, **changes)
        entry.ring(Bell.RUNNERS)
    return Receipt(f"The territory {territory} is updated.", territory=territory)


@action(Role.OWNER)
def archive(entry: Entry, *, territory_id: str) -> Receipt:
    territory = Territory.objects.require(territory_id)
    territory.require_active()
    _require_still(territory)
    entry.log(EventType.TERRITORY_ARCHIVED, entry.acting(Role.OWNER), territory, name=territory.name)
    Territory.objects.amend(territory, status=TerritoryStatus.ARCHIVED)
    return Receipt(f"The territory {territory} is archived.", territory=territory)


@action(Role.OWNER)
def restore(entry: Entry, *, territory_id: str) -> Receipt:
    territory = Territory.objects.require(territory_id)
    if territory.status == TerritoryStatus.ARCHIVED:
        entry.log(EventType.TERRITORY_RESTORED, entry.acting(Role.OWNER), territory, name=territory.name)
        Territory.objects.amend(territory, status=TerritoryStatus.ACTIVE)
    return Receipt(f"The territory {territory} is active.", territory=territory)
