import sys
from typing import Any

from governance import audit
from governance.backends import backend
from governance.models import Event, reading
from governance.rules.text import printable
from stage.management.base import KingdomCommand


class Command(KingdomCommand):
    help = "Hold the whole ledger against its rules. Exits with 1 on a breach."

    def handle(self, **_: Any) -> None:
        with reading():
            found, revision = [*backend().damage(), *audit.breaches()], Event.objects.revision()
        for breach in found:
            self.stdout.write(printable(breach))
        if found:
            sys.exit(1)
        self.stdout.write(f"The ledger keeps its rules, at revision {revision:,}.")
