from typing import ClassVar

from django.db import models

from governance.rules.states import Lane, Shelf


class LaneCountManager(models.Manager["LaneCount"]):
    def of(self, territory_id: str | None = None) -> dict[Lane | Shelf, int]:
        rows = self.filter(territory_id=territory_id) if territory_id else self.all()
        counts = dict(rows.values_list("lane").annotate(total=models.Sum("tasks")))
        return {lane: counts.get(lane, 0) for lane in (*Lane, Shelf.ARCHIVED)}


class LaneCount(models.Model):
    """Kept by triggers, so that the board's counts are true and cost the same at any size."""

    territory_id = models.TextField()
    lane = models.TextField()
    tasks = models.IntegerField()

    objects: ClassVar[LaneCountManager] = LaneCountManager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["territory_id", "lane"], name="one_count_per_lane")]
