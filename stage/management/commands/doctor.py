import sys
from typing import Any

from governance.rules.text import printable
from stage.contract.health import findings
from stage.management.base import KingdomCommand


class Command(KingdomCommand):
    help = "Say what works on this machine, and how to mend the rest. Exits with 1 if something stops work."

    def handle(self, **_: Any) -> None:
        found = list(findings())
        for finding in found:
            self.stdout.write(printable(f"{finding.state:8}{finding.subject}: {finding.words}"))
        if any(finding.state == "broken" for finding in found):
            sys.exit(1)
