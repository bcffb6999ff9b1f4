import json
from typing import Any

import gevent
from django.core.management.base import BaseCommand, CommandError, CommandParser

from openplatform import portal_link

from ...runtime import demo
from ...runtime.embedded import EmbeddedService

PATIENCE_SECONDS = 60

ADDRESSES = """\
The admin is at {url}/admin/ and the API browser at {url}/api/docs
The sample app's portal is at {portal}
Ctrl-C stops the demo and deletes its data. To publish an event of your own:
  curl {url}/api/events -H 'Authorization: Bearer <platform key>' -d '{event}'
"""
INTRODUCTION = (
    "Three events are on their way to a receiver on {}. It refuses the last once, to show a retry.\n"
)
CONCLUSION = (
    "\nAll three arrived signed, the last on its retry. `make demo ARGS=--stay` keeps the service up."
)


class Command(BaseCommand):
    help = "Shows signed deliveries and a retry, on throwaway data with a sample app and a local receiver."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=0, help="by default any that is free")
        parser.add_argument(
            "--stay", action="store_true", help="print an admin login and a portal link, and run until Ctrl-C"
        )

    def handle(self, *, port: int, stay: bool, **_: Any) -> None:
        service = EmbeddedService("127.0.0.1", port)
        with service.prepared() as credentials, demo.DemoReceiver(self._print) as receiver:
            demo.set_up(receiver)
            if stay:
                portal = portal_link(demo.CLIENT_ID, expires_in=24 * 3600, base_url=service.url)
                event = json.dumps({"type": "order.paid", "clientId": demo.CLIENT_ID, "data": {"order": 7}})
                self._print(
                    "\n".join(
                        [*credentials, ADDRESSES.format(url=service.url, event=event, portal=portal.url)]
                    )
                )
            else:
                gevent.spawn(receiver.has_all.wait, PATIENCE_SECONDS).link(lambda _: service.stop())
            self._print(INTRODUCTION.format(receiver.address))
            receiving = gevent.spawn(receiver.serve_forever)
            try:
                service.run()
            finally:
                receiving.kill()
        if not stay:
            if receiver.awaited:
                raise CommandError(f"the demo ended before {', '.join(sorted(receiver.awaited))} arrived")
            self._print(CONCLUSION)

    def _print(self, text: str) -> None:
        self.stdout.write(f"{text}\n")
        self.stdout.flush()
