"""A task's tags and dependencies, as rows to look it up by. The task's manager keeps them in step with it."""

from typing import Any, ClassVar

from django.db import models


class TagManager(models.Manager["Tag"]):
    def in_use(self) -> models.QuerySet["Tag"]:
        return self.filter(models.Exists(Tagging.objects.filter(tag=models.OuterRef("pk")))).order_by("pk")

    def attach(self, tags_by_task: dict[str, list[dict[str, Any]]]) -> None:
        names = {tag["name"].casefold(): tag["name"] for tags in tags_by_task.values() for tag in tags}
        self.bulk_create([Tag(key, name) for key, name in names.items()], ignore_conflicts=True)
        Tagging.objects.bulk_create(
            Tagging(task_id=task_id, tag_id=tag["name"].casefold())
            for task_id, tags in tags_by_task.items()
            for tag in tags
        )


class Tag(models.Model):
    key = models.TextField(primary_key=True, help_text="Its name, whatever the letter case.")
    name = models.TextField()

    objects: ClassVar[TagManager] = TagManager()

    def __str__(self) -> str:
        return self.name


class Tagging(models.Model):
    tag = models.ForeignKey(Tag, models.PROTECT, related_name="+", db_index=False)
    task = models.ForeignKey("Task", models.PROTECT, related_name="taggings")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tag", "task"], name="tagged_once")]


class Dependency(models.Model):
    task = models.ForeignKey("Task", models.PROTECT, related_name="dependencies", db_index=False)
    needs = models.ForeignKey("Task", models.PROTECT, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "needs"], name="needed_once")]
