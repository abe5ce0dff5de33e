import threading
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from governance.models import Kingdom
from governance.workspace.confinement.mechanisms import choose
from kingdom_site.demo import scene
from kingdom_site.management.commands import serve


class Command(serve.Command):
    help = "Watch a scripted worker claim too much, get caught and mend it, in a kingdom that is thrown away."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--pace", type=float, default=2, help="seconds between the worker's steps")
        parser.set_defaults(port=0)

    def handle(self, **options: Any) -> None:
        if Kingdom.objects.exists():
            raise CommandError("The demo needs a home of its own. Run it as `kingdom demo`.")
        choose(settings.KINGDOM_SITE.confinement)
        pace = max(0, options["pace"])
        scene.build(settings.KINGDOM_HOME.with_name("invoices"), pace)
        self.on_listening = threading.Thread(target=scene.play, args=[pace], daemon=True).start
        super().handle(**options)
