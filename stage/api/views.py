import math
from typing import Any, NoReturn

from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.urls import reverse
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from governance.models import Binding, Extension
from governance.rules.text import timestamp
from stage.api.access import caller_of
from stage.api.transport import TransportError, read_body, read_query
from stage.contract import commands, findings, listing, queries, reads, shapes
from stage.contract.shapes import SCHEMA_VERSION, Shape
from stage.contract.snapshot import snapshot
from stage.contract.track_record import track_record
from stage.holding import hold
from stage.tools import registry

PROGRESS_SECONDS = 3


class Health(APIView):
    authentication_classes = ()
    permission_classes = ()

    def get(self, request: Request) -> Response:
        return Response({"ok": True, "service": "kingdom", "schemaVersion": SCHEMA_VERSION})


class Snapshot(APIView):
    def get(self, request: Request) -> StreamingHttpResponse:
        length, pieces = snapshot()
        return StreamingHttpResponse(pieces, content_type="application/json", headers={"Content-Length": length})


class TaskList(APIView):
    query = queries.TaskListQuery()

    def get(self, request: Request) -> Response:
        query = self.query.read(read_query(request))
        spell: Any = listing.compact if query.pop("view", None) == "compact" else listing.whole_as_json
        results, cursor = listing.task_page(spell, **query)
        following = cursor and replace_query_param(request.build_absolute_uri(), "cursor", cursor)
        return Response({"results": results, "next": following})


class TaskDetail(APIView):
    def get(self, request: Request, task_id: str) -> Response:
        return Response(reads.task_detail(task_id))


class Events(APIView):
    query = queries.EventsQuery()

    def get(self, request: Request) -> Response:
        query = self.query.read(read_query(request))
        page = reads.events(query["since"], query["limit"])
        return hold(Response(page), query["wait"]) if query["wait"] and not page["events"] else Response(page)


class Commands(APIView):
    def post(self, request: Request, name: str) -> Response:
        body = read_body(request)
        if name not in commands.COMMANDS:
            raise TransportError(404, "UNKNOWN_COMMAND", f"The commands are: {', '.join(commands.COMMANDS)}.")
        reply = commands.COMMANDS[name].reply(caller_of(request), body, request.headers.get("Idempotency-Key"))
        if reply["ok"] and body.get("wait"):
            return hold(_answer(reply), math.inf, then=reverse("api-Outcome", args=[reply["execution"]["executionId"]]))
        return _answer(reply)


class Outcome(APIView):
    def get(self, request: Request, execution_id: str) -> Response:
        reply = commands.outcome(execution_id)
        return _answer(reply) if reply["execution"]["endedAt"] else hold(_answer(reply), math.inf)


class Transcript(APIView):
    query = queries.TranscriptQuery()

    def get(self, request: Request, execution_id: str) -> Response:
        return Response(reads.transcript(execution_id, **self.query.read(read_query(request))))


class Diff(APIView):
    query = queries.DiffQuery()

    def get(self, request: Request, task_id: str) -> Response:
        return Response(findings.diff(task_id, **self.query.read(read_query(request))))


class CheckRuns(APIView):
    query = queries.AttemptQuery()

    def get(self, request: Request, task_id: str) -> Response:
        return Response(findings.check_runs(caller_of(request), task_id, **self.query.read(read_query(request))))


class SchedulePreview(APIView):
    query = queries.PreviewQuery()

    def get(self, request: Request) -> Response:
        return Response({"times": [*map(timestamp, reads.schedule_preview(**self.query.read(read_query(request))))]})


class Occurrences(APIView):
    query = queries.OccurrencesQuery()

    def get(self, request: Request, task_id: str) -> Response:
        return Response(reads.occurrences(task_id, **self.query.read(read_query(request))))


class Conversation(APIView):
    def get(self, request: Request, execution_id: str) -> Response:
        return Response(reads.conversation(execution_id))


class TrackRecord(APIView):
    def get(self, request: Request) -> Response:
        return Response({"results": track_record()})


class Me(APIView):
    def get(self, request: Request) -> Response:
        caller = caller_of(request)
        return Response({"name": caller.name, "roles": sorted(caller.roles), "seatId": caller.seat_id})


class Territories(APIView):
    def get(self, request: Request) -> Response:
        return Response({"results": reads.territories()})


class Bindings(APIView):
    def get(self, request: Request) -> Response:
        return Response({"results": [*map(shapes.binding, Binding.objects.seated())]})


class Runners(APIView):
    def get(self, request: Request) -> Response:
        return Response({"results": reads.runners()})


class Metrics(APIView):
    def get(self, request: Request) -> HttpResponse:
        from stage.api import metrics

        return HttpResponse(metrics.text(), content_type="text/plain; version=0.0.4; charset=utf-8")


class Extensions(APIView):
    def get(self, request: Request) -> Response:
        return Response({"results": [*map(shapes.extension, Extension.objects.order_by("pk"))]})


class Tools(APIView):
    def get(self, request: Request) -> Response:
        offered = [
            {
                "name": tool.name,
                "description": tool.description,
                "inputSchema": tool.schema,
                "onlyReads": tool.only_reads,
            }
            for tool in registry.tools().values()
        ]
        return Response({"results": offered})


class ToolCall(APIView):
    def post(self, request: Request, name: str) -> Response:
        arguments = read_body(request)
        if not (tool := registry.find(name)):
            raise TransportError(404, "UNKNOWN_COMMAND", f"The tools are: {', '.join(registry.tools())}.")
        result = tool.call(caller_of(request), arguments)
        return hold(_answer(result), PROGRESS_SECONDS) if tool.only_reads and "pending" in result else _answer(result)


class Schema(APIView):
    def get(self, request: Request) -> Response:
        from stage.api.openapi import document  # it takes a second to import and build

        return Response(document())


class Docs(APIView):
    def get(self, request: Request) -> HttpResponse:
        response = render(request._request, "api_docs.html")
        response["Content-Security-Policy"] = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
        return response


class Nowhere(APIView):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> NoReturn:
        super().initial(request, *args, **kwargs)
        raise TransportError(404, "NOT_FOUND", "The API has no such path.")


def _answer(reply: Shape) -> Response:
    return Response(reply, status=200 if reply["ok"] else 409)
