import json
from typing import Any

import gevent
from django.core.management.base import BaseCommand, CommandParser

from ...runtime import demo
from ...runtime.embedded import EmbeddedService

INTRODUCTION = """\
The admin is at {url}/admin/ and the API browser at {url}/api/docs
Ctrl-C stops the demo and deletes its data. To publish an event of your own:
  curl {url}/api/events -H 'Authorization: Bearer <platform key>' -d '{event}'

Three events are on their way to a receiver on {address}. It refuses the last once, to show a retry.
"""


class Command(BaseCommand):
    help = "Runs the service on throwaway data, with a sample app and a local receiver."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *, port: int, **_: Any) -> None:
        service = EmbeddedService("127.0.0.1", port)
        with service.prepared() as credentials, demo.DemoReceiver(self._print) as receiver:
            demo.set_up(receiver)
            event = json.dumps({"type": "order.paid", "clientId": demo.CLIENT_ID, "data": {"order": 7}})
            introduction = INTRODUCTION.format(url=service.url, event=event, address=receiver.address)
            self._print("\n".join([*credentials, introduction]))
            receiving = gevent.spawn(receiver.serve_forever)
            try:
                service.run()
            finally:
                receiving.kill()

    def _print(self, text: str) -> None:
        self.stdout.write(f"{text}\n")
        self.stdout.flush()
