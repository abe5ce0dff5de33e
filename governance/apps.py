from django.apps import AppConfig
from django.db.models.signals import post_migrate, pre_migrate


class GovernanceConfig(AppConfig):
    name = "governance"
    verbose_name = "Ledger"

    def ready(self) -> None:
        from governance import schema, tasks
        from governance.actions.entry import work_queued

        pre_migrate.connect(schema.before_migrating, sender=self)
        post_migrate.connect(schema.after_migrating, sender=self)
        work_queued.connect(tasks.ring)
