from typing import Any

from django.core.management.base import BaseCommand, CommandError

from openplatform.setups import exporting
from webhooks.errors import Refusal


class Command(BaseCommand):
    help = "Prints the event types, apps and subscriptions as import_setup reads them, secrets included."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        try:
            for line in exporting.lines():
                self.stdout.write(line)
        except Refusal as refusal:
            raise CommandError(f"{refusal}. The export is incomplete.") from None
