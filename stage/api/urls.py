import re
from typing import NamedTuple

from django.urls import re_path
from rest_framework.views import APIView

from stage.api import views


class Route(NamedTuple):
    path: str
    view: type[APIView]
    reply: str  # a name in `replies`
    summary: str


ROUTES = [  # the busiest first
    Route("commands/<name>", views.Commands, "CommandReply", ""),
    Route("events", views.Events, "EventPage", "Events after a revision, waiting for one if asked"),
    Route("tasks/<task_id>", views.TaskDetail, "TaskDetail", "A task with its whole history"),
    Route("tasks", views.TaskList, "TaskPage", "A page of tasks"),
    Route("snapshot", views.Snapshot, "Snapshot", "The whole kingdom at one revision"),
    Route("me", views.Me, "Me", "Who the caller is"),
    Route("tools/<name>", views.ToolCall, "ToolResult", "Call an agent tool"),
    Route("tools", views.Tools, "Tools", "The agent tools"),
    Route("executions/<execution_id>/outcome", views.Outcome, "CommandReply", "Wait for an execution to end"),
    Route("executions/<execution_id>/transcript", views.Transcript, "Transcript", "A part of a transcript"),
    Route("executions/<execution_id>/messages", views.Conversation, "Conversation", "What was said in a team"),
    Route("tasks/<task_id>/diff", views.Diff, "Diff", "What an attempt changed"),
    Route("tasks/<task_id>/checks", views.CheckRuns, "CheckRuns", "What the checks printed"),
    Route("tasks/<task_id>/occurrences", views.Occurrences, "Occurrences", "A schedule's occurrences and skips"),
    Route("schedules/preview", views.SchedulePreview, "Times", "When a rule is next due"),
    Route("territories", views.Territories, "Territories", "Every territory"),
    Route("bindings", views.Bindings, "Bindings", "Every seat that is not retired"),
    Route("runners", views.Runners, "Runners", "The runners, their load and their last heartbeats"),
    Route("extensions", views.Extensions, "Extensions", "The extensions that Kingdom has met"),
    Route("track-record", views.TrackRecord, "TrackRecord", "How each Worker and model has done"),
    Route("health", views.Health, "Health", "Whether Kingdom answers"),
]


def _pattern(path: str) -> str:
    return "^" + re.sub(r"<(\w+)>", r"(?P<\1>[^/]+)", path) + "/?$"


urlpatterns = [
    *(re_path(_pattern(route.path), route.view.as_view(), name=f"api-{route.view.__name__}") for route in ROUTES),
    re_path(_pattern("schema"), views.Schema.as_view()),
    re_path(_pattern("metrics"), views.Metrics.as_view()),
    re_path(_pattern("docs"), views.Docs.as_view()),
    re_path(r"", views.Nowhere.as_view()),
]
