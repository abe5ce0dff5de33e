from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from governance.actions import kingdom
from governance.rules.text import NAME_LIMIT, flaw
from stage.management.base import KingdomCommand


class Command(KingdomCommand):
    help = "Create the kingdom with its Owner's seat alone, or attach to the one that is there."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--name", default="", help="default: KINGDOM_NAME")
        parser.add_argument("--owner", default="", help="default: KINGDOM_OWNER, else your user name")

    def handle(self, *, name: str, owner: str, **_: Any) -> None:
        for option, text in (("--name", name), ("--owner", owner)):
            if problem := flaw(text, NAME_LIMIT):
                raise CommandError(f"{option} {problem}.")
        realm, founded = kingdom.found(name.strip() or settings.KINGDOM_NAME, owner.strip() or settings.KINGDOM_OWNER)
        outcome = "is founded" if founded else "exists already, and is unchanged"
        self.stdout.write(f"{realm}, owned by {realm.owner_name}, {outcome}. Its data is in {settings.KINGDOM_PLACE}")
