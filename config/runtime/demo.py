"""A sample app, and a receiver for it that refuses one delivery at first."""

import os
import threading
from collections.abc import Callable, Mapping

from openplatform import create_app, create_subscription, publish, put_event_type
from webhooks.conf import conf
from webhooks.listener import Listener

CLIENT_ID = "demo-shop"
EVENTS = {
    "order.created": {"order": 1042, "total": "59.90", "currency": "EUR"},
    "order.paid": {"order": 1042, "method": "card"},
    "order.shipped": {"order": 1042, "carrier": "DHL"},
}
REFUSED_AT_FIRST = "order.shipped"
RETRY_DELAYS = "2,5,10,30,60"


class DemoReceiver(Listener):
    def __init__(self, write: Callable[[str], None]) -> None:
        super().__init__(0, secret=None, write=write)
        self.address = f"127.0.0.1:{self.server_port}"
        self.awaited = set(EVENTS)
        self.has_all = threading.Event()

    def receive(self, path: str, headers: Mapping[str, str], body: bytes) -> int:
        status = super().receive(path, headers, body)
        if status == 200:
            self.awaited.discard(headers[f"{conf().app_header_prefix}-Event"])
        if not self.awaited:
            self.has_all.set()
        return status

    def status_for(self, headers: Mapping[str, str]) -> int:
        prefix = conf().app_header_prefix
        attempt = headers.get(f"{prefix}-Event"), headers.get(f"{prefix}-Attempt")
        return 503 if attempt == (REFUSED_AT_FIRST, "1") else 200


def set_up(receiver: DemoReceiver) -> None:
    """Subscribes the receiver, which alone is exempt from the address guard, and publishes to it."""
    os.environ.update(OPEN_WEBHOOK_ALLOWED_HOSTS=receiver.address, OPEN_WEBHOOK_RETRY_DELAYS=RETRY_DELAYS)
    conf.cache_clear()
    app = create_app(name="Demo shop", client_id=CLIENT_ID)
    subscription = create_subscription(
        app, name="Demo receiver", url=f"http://{receiver.address}/orders", events=["order.*"]
    )
    receiver.secret = subscription.secret
    for code, data in EVENTS.items():
        put_event_type(code, label=code.replace(".", " ").capitalize(), example=data)
        publish(code, data, client_id=CLIENT_ID)
