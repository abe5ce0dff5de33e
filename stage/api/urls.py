from django.urls import re_path

from stage.api import views

urlpatterns = [
    re_path(r"^commands/(?P<name>[^/]+)/?$", views.Commands.as_view()),
    re_path(r"^events/?$", views.Events.as_view()),
    re_path(r"^tasks/(?P<task_id>[^/]+)/?$", views.TaskDetail.as_view()),
    re_path(r"^tasks/?$", views.TaskList.as_view()),
    re_path(r"^snapshot/?$", views.Snapshot.as_view()),
    re_path(r"^executions/(?P<execution_id>[^/]+)/outcome/?$", views.Outcome.as_view(), name="outcome"),
    re_path(r"^executions/(?P<execution_id>[^/]+)/transcript/?$", views.Transcript.as_view()),
    re_path(r"^tasks/(?P<task_id>[^/]+)/diff/?$", views.Diff.as_view()),
    re_path(r"^tasks/(?P<task_id>[^/]+)/checks/?$", views.CheckRuns.as_view()),
    re_path(r"^tasks/(?P<task_id>[^/]+)/occurrences/?$", views.Occurrences.as_view()),
    re_path(r"^executions/(?P<execution_id>[^/]+)/messages/?$", views.Conversation.as_view()),
    re_path(r"^schedules/preview/?$", views.SchedulePreview.as_view()),
    re_path(r"^track-record/?$", views.TrackRecord.as_view()),
    re_path(r"^health/?$", views.Health.as_view()),
    re_path(r"", views.Nowhere.as_view()),
]
