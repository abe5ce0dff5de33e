"""The ledger in Django's admin: to search and read, never to write."""

from enum import StrEnum
from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import ORDER_VAR, PAGE_VAR
from django.contrib.auth.models import Group, User
from django.http import HttpRequest

from governance.models import (
    Binding,
    Claim,
    Event,
    Evidence,
    Execution,
    Kingdom,
    LaneCount,
    Occurrence,
    Review,
    RunGroup,
    Task,
    Territory,
    Token,
)
from governance.models.base import choices
from governance.rules.events import EventType
from governance.rules.states import Role

admin.site.site_header = admin.site.site_title = "Kingdom"
admin.site.index_title = "The ledger, read-only"
admin.site.unregister([Group, User])


def _one_of(field: str, words: type[StrEnum]) -> type[admin.SimpleListFilter]:
    """Django's own filter would read the whole table to find its choices."""

    class Filter(admin.SimpleListFilter):
        title, parameter_name = field.replace("_", " "), field

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            return sorted(choices(words))

        def queryset(self, request: HttpRequest, queryset: Any) -> Any:
            return queryset.filter(**{field: self.value()}) if self.value() else queryset

    return Filter


class ReadOnly(admin.ModelAdmin):  # type: ignore[type-arg]
    actions = None
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    def total(self) -> int | None:
        """The number of rows, where that is known without counting them."""
        return None

    def get_paginator(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        paginator = super().get_paginator(request, *args, **kwargs)
        if request.GET.keys() <= {PAGE_VAR, ORDER_VAR} and (total := self.total()) is not None:
            paginator.count = total
        return paginator

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Kingdom)
class KingdomAdmin(ReadOnly):
    list_display = ["name", "owner_name", "created_at"]


@admin.register(Territory)
class TerritoryAdmin(ReadOnly):
    list_display = ["name", "status", "workspace_path", "branch"]
    list_filter = ["status"]
    search_fields = ["=id", "name", "summary", "workspace_path"]
    exclude = ["checks", "setup"]
    ordering = ["created_seq"]


@admin.register(Binding)
class BindingAdmin(ReadOnly):
    list_display = ["role_name", "role_type", "runtime_type", "model", "retired_at"]
    list_filter = ["role_type", "runtime_type"]
    search_fields = ["=id", "role_name"]
    exclude = ["command"]  # it may hold a secret
    ordering = ["created_seq"]


@admin.register(Task)
class TaskAdmin(ReadOnly):
    list_display = ["title", "status", "territory", "worker", "updated_at"]
    list_filter = ["status", "lane", "territory", "worker"]
    list_select_related = ["territory", "worker"]
    search_fields = ["=id", "title", "description", "acceptance_criteria"]
    exclude = ["checks"]  # some are hidden
    ordering = ["-created_seq"]

    def total(self) -> int:
        return sum(LaneCount.objects.of().values())


@admin.register(Execution)
class ExecutionAdmin(ReadOnly):
    list_display = ["task", "attempt_no", "state", "worker", "started_at", "ended_at"]
    list_filter = ["state", "worker"]
    list_select_related = ["task", "worker"]
    search_fields = ["=id", "=task__id", "task__title", "detail"]
    ordering = ["-started_at"]


@admin.register(RunGroup)
class RunGroupAdmin(ReadOnly):
    list_display = ["root", "size", "state", "started_at", "ended_at"]
    list_filter = ["state"]
    list_select_related = ["root"]
    search_fields = ["=id", "=root__id", "root__title"]
    ordering = ["-started_at"]


@admin.register(Occurrence)
class OccurrenceAdmin(ReadOnly):
    list_display = ["template", "due_at", "outcome", "code", "reason"]
    list_filter = ["outcome"]
    list_select_related = ["template"]
    search_fields = ["=template__id", "template__title", "reason"]
    ordering = ["-event"]


@admin.register(Claim)
class ClaimAdmin(ReadOnly):
    list_display = ["task", "attempt_no", "outcome", "worker", "created_at"]
    list_filter = ["outcome", "worker"]
    list_select_related = ["task", "worker"]
    search_fields = ["=id", "=task__id", "task__title", "summary"]
    ordering = ["-created_at"]


@admin.register(Evidence)
class EvidenceAdmin(ReadOnly):
    list_display = ["claim__task", "claim__attempt_no", "verdict", "proven", "summary"]
    list_filter = ["verdict", "proven"]
    list_select_related = ["claim__task"]
    search_fields = ["=claim__task__id", "claim__task__title", "summary"]
    ordering = ["-claim__created_at"]


@admin.register(Review)
class ReviewAdmin(ReadOnly):
    list_display = ["claim__task", "claim__attempt_no", "decision", "reviewer", "created_at"]
    list_filter = ["decision", "reviewer"]
    list_select_related = ["claim__task", "reviewer"]
    search_fields = ["=claim__task__id", "claim__task__title", "reason"]
    ordering = ["-event"]


@admin.register(Event)
class EventAdmin(ReadOnly):
    list_display = ["seq", "type", "actor_role", "caller", "target_type", "target_id", "created_at"]
    list_filter = [_one_of("type", EventType), _one_of("actor_role", Role)]
    search_fields = ["=target_id", "type", "caller"]
    ordering = ["-seq"]

    def total(self) -> int:
        return Event.objects.revision()


@admin.register(Token)
class TokenAdmin(ReadOnly):
    list_display = ["name", "roles", "created_at", "revoked_at"]
    search_fields = ["=id", "name"]
    exclude = ["digest"]
    ordering = ["created_at"]
