from django.db import models


class KeptReply(models.Model):
    """The reply to a command that came with an idempotency key."""

    key = models.TextField(primary_key=True, help_text="A hash of the caller and their key.")
    request = models.TextField(help_text="A hash of the command and its body.")
    reply = models.TextField()
    created_at = models.DateTimeField(db_index=True)
