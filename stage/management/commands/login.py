from typing import Any

from stage.management import address
from stage.management.base import KingdomCommand


class Command(KingdomCommand):
    help = "Print a link that signs you in to the running server, once."

    def handle(self, **_: Any) -> None:
        self.stdout.write(address.sign_in_link())
