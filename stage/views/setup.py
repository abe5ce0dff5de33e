"""The Owner's pages."""

from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse

from governance.actions.extensions import meet
from governance.actions.people import roles_of
from governance.executors.registry import EXECUTORS
from governance.models import Binding, Extension, Territory, Token
from governance.rules.limits import PER_DAY, PER_EXECUTION
from governance.rules.states import PEOPLES_ROLES, Role
from stage.contract import findings, health, reads
from stage.tools.recipes import recipes
from stage.views import slots
from stage.views.frame import Context, caller_of, page


@page("settings/territories.html", owners_only=True)
def territories(request: HttpRequest) -> Context:
    return {
        "section": "settings",
        "tab": "territories",
        "territories": Territory.objects.order_by("status", "created_seq"),
    }


@page("settings/territory.html", owners_only=True)
def territory(request: HttpRequest, territory_id: str) -> Context:
    found = Territory.objects.require(territory_id)
    return {
        "section": "settings",
        "tab": "territories",
        "territory": found,
        "troubles": [each.words for each in health.of_the_folder(found) if each.state == "broken"],
        "suggestions": [] if found.checks else findings.suggested_checks(found),
        "supervisors": Binding.objects.seated(Role.SUPERVISOR),
        "default_limits": PER_EXECUTION | PER_DAY,
    }


@page("settings/seats.html", owners_only=True)
def seats(request: HttpRequest) -> Context:
    seated = Binding.objects.seated()
    return {
        "section": "settings",
        "tab": "seats",
        "seats": [
            (seat, health.trouble_of(seat) if seat.role_type == Role.WORKER or seat.runtime_type else None)
            for seat in sorted(seated, key=lambda seat: list(Role).index(Role(seat.role_type)))
        ],
        "roles": [Role.WORKER, Role.SUPERVISOR, Role.CHANCELLOR],
        "vacant": [
            role for role in (Role.CHANCELLOR, Role.SUPERVISOR) if all(seat.role_type != role for seat in seated)
        ],
        "runtimes": EXECUTORS,
    }


@page("settings/tokens.html", owners_only=True)
def tokens(request: HttpRequest) -> Context:
    valid = Token.objects.filter(revoked_at=None).select_related("seat").order_by("created_at")
    return {
        "section": "settings",
        "tab": "tokens",
        "tokens": valid,
        "roles": list(Role),
        "recipes": recipes(request.build_absolute_uri("/mcp")),
        "seats": Binding.objects.seated(),
    }


@page("settings/people.html", owners_only=True)
def people(request: HttpRequest) -> Context:
    users = User.objects.filter(is_active=True).prefetch_related("groups").order_by("pk")
    return {
        "section": "settings",
        "tab": "people",
        "people": [(user, roles_of(user)) for user in users],
        "roles": PEOPLES_ROLES,
    }


def extensions(request: HttpRequest) -> HttpResponse:
    if Role.OWNER in caller_of(request).roles and not getattr(request, "htmx", False):
        meet()  # before the page, which can only read
    return _extensions(request)


@page("settings/extensions.html", owners_only=True)
def _extensions(request: HttpRequest) -> Context:
    def form(row: Extension) -> list[Context]:
        declared = row.manifest["settings"] if row.manifest else ()
        return [
            each | {"is_set": bool(value), "value": "" if each["secret"] else value}
            for each in declared
            for value in [row.settings.get(each["name"], "")]
        ]

    rows = [(row, form(row), slots.drawn(row, "settings")) for row in Extension.objects.order_by("pk")]
    return {"section": "settings", "tab": "extensions", "rows": rows}


@page("settings/runners.html", owners_only=True)
def runners(request: HttpRequest) -> Context:
    names = {each.pk: str(each) for each in (*Binding.objects.seated(Role.WORKER), *Territory.objects.all())}
    rows = [
        row
        | {"silence": reads.silence_of(row)}
        | {
            key: [names[each] for each in row[key] or () if each in names]
            for key in ("workerBindingIds", "territoryIds")
        }
        for row in reads.runners()
    ]
    return {"section": "settings", "tab": "runners", "runners": rows, "stale_in": 3000}


@page("settings/machine.html", owners_only=True)
def machine(request: HttpRequest) -> Context:
    return {
        "section": "settings",
        "tab": "machine",
        "still": True,
        "findings": list(health.findings()),
        "concurrency": settings.KINGDOM_CONCURRENCY,
        "baseline": settings.KINGDOM_PERMISSION_BASELINE,
    }
