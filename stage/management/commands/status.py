from typing import Any

from django.conf import settings

from governance.models import Binding, Event, Execution, Kingdom, LaneCount, Territory, reading
from governance.rules.text import printable
from stage.management import address
from stage.management.base import KingdomCommand


class Command(KingdomCommand):
    help = "Show the kingdom's seats, territories and tasks."

    def handle(self, **_: Any) -> None:
        with reading():
            realm = Kingdom.objects.first()
            if realm is None:
                self.stdout.write(f"There is no kingdom in {settings.KINGDOM_PLACE} yet. Run `kingdom` to set one up.")
                return
            rows: dict[str, list[str]] = {
                "Kingdom": [f"{realm}, owned by {realm.owner_name}"],
                "Home": [str(settings.KINGDOM_HOME)],
                "Server": [address.current() or "not running"],
                "Mode": [settings.KINGDOM_AUTH_MODE],
                "Revision": [str(Event.objects.revision())],
                "Seats": [f"{seat.role_type:11}{seat}  {seat.pk}" for seat in Binding.objects.seated()],
                "Territories": [
                    f"{territory.status:11}{territory}  {territory.workspace_path or ''}"
                    for territory in Territory.objects.order_by("created_seq")
                ],
                "Tasks": [", ".join(f"{count} {lane}" for lane, count in LaneCount.objects.of().items())],
                "Live": [f"{run.state:11}{run.task}" for run in Execution.objects.live().select_related("task")],
            }
        for label, lines in rows.items():
            for number, line in enumerate(lines or ["none"]):
                self.stdout.write(f"{'' if number else label:13}{printable(line)}")
