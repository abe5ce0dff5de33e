from typing import Any

from django.db import migrations, models


def stop_waiting_for_what_cannot_come(apps: Any, editor: Any) -> None:
    waiting = apps.get_model("governance", "Task").objects.filter(awaits_release=True)
    waiting.exclude(status="RUNNING", worker__retired_at=None).update(awaits_release=False)


class Migration(migrations.Migration):
    dependencies = [
        ("governance", "0004_runners"),
    ]

    operations = [
        migrations.AddField(
            model_name="evidence",
            name="uncommitted",
            field=models.JSONField(default=list, help_text="Artifacts that were there, and are not in the commit."),
        ),
        migrations.AddIndex(
            model_name="claim",
            index=models.Index(fields=["created_at"], name="claims_in_order"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(fields=["started_at"], name="executions_in_order"),
        ),
        migrations.AddIndex(
            model_name="rungroup",
            index=models.Index(fields=["started_at"], name="run_groups_in_order"),
        ),
        migrations.RunPython(stop_waiting_for_what_cannot_come, migrations.RunPython.noop),
    ]
