from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from openplatform.access.keys import create_key
from webhooks.errors import Refusal


class Command(BaseCommand):
    help = "Prints a new API key. Without --app it is a platform key, by default with every scope."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--app", metavar="CLIENT_ID")
        parser.add_argument("--scope", action="append", dest="scopes", help="may be repeated")
        parser.add_argument("--name", default="", help="what the admin calls it")

    def handle(self, *, app: str | None, scopes: list[str] | None, name: str, **_: Any) -> str:
        try:
            return create_key(app, scopes=scopes, name=name).key
        except Refusal as refusal:
            raise CommandError(refusal.worded(lambda argument: f"--{argument.removesuffix('s')}")) from None
