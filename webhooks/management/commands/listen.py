from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from webhooks.listener import Listener


class Command(BaseCommand):
    help = "Receives deliveries on this machine, and prints each with whether its signature is valid."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=9000)
        parser.add_argument("--secret")

    def handle(self, *, port: int, secret: str | None, **_: Any) -> None:
        try:
            listener = Listener(port, secret=secret and secret.strip(), write=self._print)
        except (OSError, OverflowError) as error:
            raise CommandError(f"--port: cannot listen on {port}: {error}") from None
        self._print(f"Listening on http://127.0.0.1:{listener.server_port}/")
        with listener, suppress(KeyboardInterrupt):
            listener.serve_forever()

    def _print(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()
