from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from ...runtime.embedded import EmbeddedService


class Command(BaseCommand):
    help = "Migrates, then runs web, worker and beat together. It needs no database or broker server."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *, host: str, port: int, **_: Any) -> None:
        service = EmbeddedService(host, port)
        with service.prepared() as credentials:
            self.stdout.write(
                "\n".join([*credentials, f"Hooklane is at {service.url} (admin: {service.url}/admin/)"])
            )
            self.stdout.flush()
            service.run()
