from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from openplatform.access.keys import create_key
from openplatform.models import App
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
            owner = None if app is None else App.objects.get(client_id=app)
            return create_key(app=owner, scopes=scopes, name=name[:200])[1]
        except App.DoesNotExist:
            raise CommandError(f"--app: there is no app {app!r}") from None
        except Refusal as refusal:
            raise CommandError(str(refusal)) from None
