import math
from typing import Any, NoReturn

from django.urls import reverse
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from governance.rules.text import timestamp
from stage.api.access import caller_of
from stage.api.transport import TransportError, read_body, read_query
from stage.contract import bodies, commands, findings, reads
from stage.contract.shapes import SCHEMA_VERSION, Shape
from stage.holding import hold


class Health(APIView):
    authentication_classes = ()
    permission_classes = ()

    def get(self, request: Request) -> Response:
        return Response({"ok": True, "service": "kingdom", "schemaVersion": SCHEMA_VERSION})


class Snapshot(APIView):
    def get(self, request: Request) -> Response:
        return Response(reads.snapshot())


class TaskList(APIView):
    query = bodies.TasksQuery()

    def get(self, request: Request) -> Response:
        results, cursor = reads.task_page(**self.query.read(read_query(request)))
        following = cursor and replace_query_param(request.build_absolute_uri(), "cursor", cursor)
        return Response({"results": results, "next": following})


class TaskDetail(APIView):
    def get(self, request: Request, task_id: str) -> Response:
        return Response(reads.task_detail(task_id))


class Events(APIView):
    query = bodies.EventsQuery()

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
            return hold(_answer(reply), math.inf, then=reverse("outcome", args=[reply["execution"]["executionId"]]))
        return _answer(reply)


class Outcome(APIView):
    def get(self, request: Request, execution_id: str) -> Response:
        reply = commands.outcome(execution_id)
        return _answer(reply) if reply["execution"]["endedAt"] else hold(_answer(reply), math.inf)


class Transcript(APIView):
    query = bodies.TranscriptQuery()

    def get(self, request: Request, execution_id: str) -> Response:
        return Response(reads.transcript(execution_id, **self.query.read(read_query(request))))


class Diff(APIView):
    query = bodies.DiffQuery()

    def get(self, request: Request, task_id: str) -> Response:
        return Response(findings.diff(task_id, **self.query.read(read_query(request))))


class CheckRuns(APIView):
    query = bodies.AttemptQuery()

    def get(self, request: Request, task_id: str) -> Response:
        return Response(findings.check_runs(caller_of(request), task_id, **self.query.read(read_query(request))))


class SchedulePreview(APIView):
    query = bodies.PreviewQuery()

    def get(self, request: Request) -> Response:
        return Response({"times": [*map(timestamp, reads.schedule_preview(**self.query.read(read_query(request))))]})


class Occurrences(APIView):
    query = bodies.OccurrencesQuery()

    def get(self, request: Request, task_id: str) -> Response:
        return Response(reads.occurrences(task_id, **self.query.read(read_query(request))))


class Conversation(APIView):
    def get(self, request: Request, execution_id: str) -> Response:
        return Response(reads.conversation(execution_id))


class TrackRecord(APIView):
    def get(self, request: Request) -> Response:
        return Response({"results": findings.track_record()})


class Nowhere(APIView):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> NoReturn:
        super().initial(request, *args, **kwargs)
        raise TransportError(404, "NOT_FOUND", "The API has no such path.")


def _answer(reply: Shape) -> Response:
    return Response(reply, status=200 if reply["ok"] else 409)
