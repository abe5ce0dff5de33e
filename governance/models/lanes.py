from collections.abc import Iterable
from typing import ClassVar

from django.db import models

from governance.models.statements import Prepared
from governance.rules.states import Lane, Shelf


@Prepared
def _totals(*territory_id: str) -> Iterable[tuple[str, int]]:
    rows = LaneCount.objects.filter(territory_id=territory_id[0]) if territory_id else LaneCount.objects.all()
    return rows.values_list("lane").annotate(total=models.Sum("tasks"))


class LaneCountManager(models.Manager["LaneCount"]):
    def of(self, territory_id: str | None = None) -> dict[str, int]:
        counts = dict(_totals(territory_id) if territory_id else _totals())
        return {lane.value: counts.get(lane, 0) for lane in (*Lane, Shelf.ARCHIVED)}


class LaneCount(models.Model):
    """Kept by triggers, so that the board's counts are true and cost the same at any size."""

    territory_id = models.TextField()
    lane = models.TextField()
    tasks = models.IntegerField()

    objects: ClassVar[LaneCountManager] = LaneCountManager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["territory_id", "lane"], name="one_count_per_lane")]
