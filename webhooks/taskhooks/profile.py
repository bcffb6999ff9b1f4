"""How task webhooks are sent and retried. Every failure is retried, and none disables a webhook."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from webhooks.conf import conf
from webhooks.credentials import Credentials
from webhooks.engine.leased_deliveries import LeasedDelivery
from webhooks.engine.profiles import Profile
from webhooks.models import TaskWebhook
from webhooks.taskhooks import renderers
from webhooks.transport import signing


class TaskProfile(Profile):
    name = TaskWebhook.PROFILE

    def retry_delays(self) -> Sequence[timedelta]:
        return conf().task_retry_delays

    def body(self, event_body: bytes, style: str, options: dict[str, Any]) -> bytes:
        return bytes(renderers.read_event_body(event_body).payloads[style])

    def request(
        self, delivery: LeasedDelivery, credentials: Credentials, now: float
    ) -> tuple[dict[str, str], bytes]:
        prefix, renderer = conf().task_header_prefix, delivery.target.style
        transition = renderers.read_event_body(delivery.message.body)
        body = bytes(transition.payloads[renderer])
        headers = {
            **credentials.headers,
            "Content-Type": "application/a2a+json" if renderer == renderers.A2A else "application/json",
            f"{prefix}-Event": delivery.message.type,
            f"{prefix}-Task-Id": transition.task_id,
            f"{prefix}-Webhook-Format": renderer,
        }
        if credentials.token and renderer == renderers.A2A:
            headers["X-A2A-Notification-Token"] = credentials.token
        elif credentials.token:
            headers["Authorization"] = f"Bearer {credentials.token}"
        if credentials.secret:
            headers |= signing.sign(signing.timestamped(prefix), [credentials.secret], "", now, body)
        return headers, body
