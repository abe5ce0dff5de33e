from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError

from governance.rules.errors import Refusal
from governance.schema import bring_up_to_date


class KingdomCommand(BaseCommand):
    """A command that works on the home's ledger."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }

    def execute(self, *args: Any, **options: Any) -> None:
        try:
            bring_up_to_date()
            super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(f"{refusal.message} ({refusal.code})") from refusal
        except DatabaseError as error:
            raise CommandError(f"The ledger in {settings.KINGDOM_HOME} cannot be used: {error}.") from error
