from typing import Any

from django.core.management import CommandParser

from governance.models import Token
from governance.rules.callers import COMMAND_LINE
from governance.rules.states import Role
from governance.rules.text import printable
from stage.contract.commands import COMMANDS
from stage.management.base import KingdomCommand


class Command(KingdomCommand):
    help = "Create, list or revoke the tokens with which scripts and agents call the API."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        create = verbs.add_parser("create", help="print a new token; it is shown only this once")
        create.add_argument("--role", action="append", required=True, type=str.upper, choices=[*map(str, Role)])
        create.add_argument("--name")
        create.add_argument("--seat", metavar="BINDING_ID", help="the seat that its holder sits in")
        verbs.add_parser("list", help="list the tokens, without their secrets")
        verbs.add_parser("revoke", help="make a token useless at once").add_argument("token", help="its id or name")

    def handle(self, *, verb: str, **options: Any) -> None:
        if verb == "create":
            fields = {"roles": options["role"], "name": options["name"], "seat_id": options["seat"]}
            self.stdout.write(COMMANDS["token.create"].run(COMMAND_LINE, fields).secret or "")
        elif verb == "revoke":
            self.stdout.write(COMMANDS["token.revoke"].run(COMMAND_LINE, {"token_id": options["token"]}).message)
        else:
            for token in Token.objects.order_by("created_at"):
                state = "revoked" if token.revoked_at else "valid"
                row = f"{token.pk}  {token.created_at:%Y-%m-%d}  {state:8} {','.join(token.roles)}  {token.name}"
                self.stdout.write(printable(row))
