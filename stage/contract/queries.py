"""The fields of each query."""

from rest_framework import serializers

from governance.rules.states import TaskStatus
from stage.contract.bodies import Timed
from stage.contract.fields import LARGEST, Fields, Moment, Name, Word


class EventsQuery(Fields):
    since = serializers.IntegerField(min_value=0, max_value=2**63 - 1, default=0)
    limit = serializers.IntegerField(min_value=1, default=200)
    wait = serializers.FloatField(min_value=0, default=0)

    def validate_limit(self, limit: int) -> int:
        return min(limit, 1000)

    def validate_wait(self, seconds: float) -> float:
        return min(300, seconds)


class TasksQuery(Fields):
    status = Word(TaskStatus)
    territory_id = Name()
    parent_id = Name()
    tag = Name()
    archived = Word(["false", "true", "any"])
    q = Name()
    id_prefix = Name()
    order = Word(["oldest", "newest"])
    cursor = serializers.IntegerField(min_value=0, max_value=2**63 - 1, default=0)
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=100)


class TaskListQuery(TasksQuery):
    view = Word(["whole", "compact"])


class PreviewQuery(Timed):
    cron = Name(required=True)
    after = Moment()
    count = serializers.IntegerField(min_value=1, max_value=1000, default=5)


class OccurrencesQuery(Fields):
    before = serializers.IntegerField(min_value=1, max_value=2**63 - 1, required=False)
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=100)


class TranscriptQuery(Fields):
    after = serializers.IntegerField(min_value=0, max_value=LARGEST, required=False)
    before = serializers.IntegerField(min_value=0, max_value=LARGEST, required=False)


class AttemptQuery(Fields):
    attempt = serializers.IntegerField(min_value=1, max_value=LARGEST, required=False)


class DiffQuery(AttemptQuery):
    since = serializers.IntegerField(min_value=1, max_value=LARGEST, required=False)
    offset = serializers.IntegerField(min_value=0, max_value=LARGEST, default=0)
    limit = serializers.IntegerField(min_value=1, max_value=100, default=20)
