"""Brings an app's live events from a remote Hooklane to a developer's machine, through the REST API."""

import socket
import time
from collections.abc import Callable
from typing import Any

import requests

from webhooks.listener import described
from webhooks.transport.signing import generate_secret
from webhooks.wording import printable

# What it leaves behind when it is killed goes after this long.
IDLE_SECONDS = 120
# Each pull uses the app's quota.
POLL_SECONDS = 1
# A whole batch has time to time out before it is offered again.
BATCH, TIMEOUT, ACK_SECONDS = 5, 10, 60


class Refused(Exception):
    """The API said no, and asking again would not help."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {printable(message)}")
        self.status = status


class Forwarder:
    def __init__(
        self, url: str, key: str, fields: dict[str, Any], forward_to: str | None, write: Callable[[str], Any]
    ) -> None:
        """`fields` are those of the subscription."""
        self._url = f"{url.rstrip('/')}/api/app-webhooks"
        self._key, self._forward_to, self._write = key, forward_to, write
        self._fields: dict[str, Any] = {
            "name": f"listen on {socket.gethostname()}"[:200],
            "secret": generate_secret(),
            "transport": "pull",
            "status": "enabled",
            # Or the service's defaults could hide events.
            "events": [],
            "filter": None,
            "failurePolicy": "tolerant",
            "idleSeconds": IDLE_SECONDS,
        } | fields
        self._remote, self._local = requests.Session(), requests.Session()
        # The developer's own program is never behind their proxy.
        self._local.trust_env = False
        self._path = ""

    def subscribe(self) -> None:
        made = self._call("POST", "", self._fields)
        self._path = f"/{made['id']}"
        key = made["publicKey"] or made["secret"]
        signed = (
            "unsigned" if made["signMode"] == "none" else f"signed in the {made['signMode']} mode with {key}"
        )
        self._write(printable(f"Listening to the events of {made['clientId']}, {signed}"))

    def run(self) -> None:
        was_failing = False
        while True:
            try:
                if not self._take_a_batch():
                    time.sleep(POLL_SECONDS)
                was_failing = False
            except requests.RequestException as error:
                if not was_failing:
                    self._write(printable(f"Cannot pull, and will keep trying: {error}"))
                was_failing = True
                time.sleep(POLL_SECONDS)

    def unsubscribe(self) -> None:
        try:
            self._call("DELETE", self._path)
        except (requests.RequestException, Refused):
            self._write(f"Could not delete the subscription. It goes by itself in {IDLE_SECONDS} s.")

    def _take_a_batch(self) -> bool:
        try:
            batch = self._call("POST", f"{self._path}/pull", {"limit": BATCH, "ackSeconds": ACK_SECONDS})
        except Refused as refusal:
            if refusal.status != 404:
                raise
            self._write(
                "The subscription has gone, as it does while this machine sleeps, and events may be missing."
            )
            self.subscribe()
            return False
        if receipts := [one["receipt"] for one in batch["deliveries"] if self._hand_over(one)]:
            self._call("POST", f"{self._path}/ack", {"receipts": receipts})
        return bool(batch["deliveries"])

    def _hand_over(self, delivery: dict[str, Any]) -> bool:
        headers, body = delivery["headers"], delivery["body"].encode()
        outcome, arrived = "received", True
        if self._forward_to:
            try:
                status = self._local.post(
                    self._forward_to, body, headers=headers, timeout=TIMEOUT, allow_redirects=False
                ).status_code
                outcome, arrived = f"forwarded -> {status}", 200 <= status < 300
            except requests.RequestException as error:
                outcome, arrived = f"not forwarded ({type(error).__name__})", False
        again = "" if arrived else f"; it comes again in {ACK_SECONDS} s, while it has attempts"
        self._write(described(f"Delivery {delivery['id']}", headers, body, outcome + again))
        return arrived

    def _call(self, method: str, path: str, body: Any = None) -> Any:
        reply = self._remote.request(
            method, self._url + path, json=body, auth=self._authorize, timeout=TIMEOUT, allow_redirects=False
        )
        try:
            status, message, data = reply.status_code, *map(reply.json().__getitem__, ("message", "data"))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise requests.HTTPError(f"{reply.status_code}: the answer is not Hooklane's") from None
        if status == 429 or status >= 500:
            raise requests.HTTPError(f"{status}: {message}")
        if status != 200:
            raise Refused(status, str(message))
        return data

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        # As a plain header, it would give way to an entry in .netrc.
        request.headers["Authorization"] = f"Bearer {self._key}"
        return request
