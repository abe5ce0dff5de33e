from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("governance", "0004_runners"),
    ]

    operations = [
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
    ]
