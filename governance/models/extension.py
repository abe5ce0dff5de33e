from django.db import models


class Extension(models.Model):
    """An installed extension, as the Owner has set it up and as it last described itself."""

    id = models.TextField(primary_key=True)
    enabled = models.BooleanField(default=False)
    release = models.TextField(null=True, help_text="The version of its package when it was last asked.")
    manifest = models.JSONField(null=True)
    settings = models.JSONField(default=dict)
    memory = models.JSONField(default=dict)
    published = models.JSONField(default=dict)
    cursor = models.IntegerField(default=0, help_text="The last event that it was told of.")
    faults = models.JSONField(default=dict, help_text="What went wrong in each callback, until that next works.")

    def __str__(self) -> str:
        return self.id


class ExtensionData(models.Model):
    """What an extension keeps about a task. It outlives the extension."""

    task = models.ForeignKey("Task", models.PROTECT, related_name="integrations", db_index=False)
    extension_id = models.TextField()
    data = models.JSONField()

    class Meta:
        indexes = [models.Index(fields=["extension_id"], name="data_by_extension")]
        constraints = [models.UniqueConstraint(fields=["task", "extension_id"], name="data_once")]
