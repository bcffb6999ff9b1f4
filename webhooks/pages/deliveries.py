"""A delivery's standing and its attempts."""

import json
import re
from typing import Any

from webhooks import explanations
from webhooks.models import Attempt, Delivery, TaskWebhook
from webhooks.pages import display
from webhooks.pages.display import Tone
from webhooks.transport.reply import Fault

State = Delivery.State
TONES: dict[str, Tone] = {
    State.PENDING: "plain",
    State.RETRYING: "warning",
    State.SUCCEEDED: "good",
    State.FAILED: "bad",
}


def is_of_task(delivery: Delivery) -> bool:
    return delivery.profile == TaskWebhook.PROFILE


def standing(delivery: Delivery) -> str:
    is_dead = is_of_task(delivery) and delivery.state == State.FAILED
    return display.badge("dead letter" if is_dead else delivery.state, TONES[delivery.state])


def result_of(attempt: Attempt, *, for_operator: bool) -> str:
    if not attempt.error:
        return f"HTTP {attempt.response_status}" if attempt.response_status else "Acknowledged"
    if for_operator:
        return attempt.error
    return "Interrupted on our side" if attempt.fault == Fault.LOCAL else for_customers(attempt.error)


def last_result(delivery: Delivery, *, for_operator: bool) -> str:
    last = delivery.last_attempt
    return delivery.unsent_reason or (result_of(last, for_operator=for_operator) if last else display.NOTHING)


def for_customers(cause: str) -> str:
    """Without the advice that only whoever runs Hooklane can follow."""
    is_ours = re.search("WEBHOOK_(ENCRYPTION_KEYS|PROXY_URL)|^Interrupted|^the (worker|proxy is down)", cause)
    return "A fault on our side" if is_ours else cause.partition("; an operator can")[0]


def timeline(delivery: Delivery, *, for_operator: bool) -> list[dict[str, Any]]:
    """For the template `attempts.html`."""
    return [
        {
            "attempt": attempt,
            "tone": "plain" if attempt.fault == Fault.LOCAL else "bad" if attempt.error else "good",
            "result": result_of(attempt, for_operator=for_operator),
            "cause": why.in_full() if for_operator else why.text,
            "headers": header_lines(json.loads(attempt.response_headers or "{}")),
            "time": display.brief_time(attempt.created_at),
        }
        for attempt in delivery.attempts.all()
        for why in [explanations.of_attempt(attempt)]
    ]


def header_lines(headers: dict[str, str]) -> str:
    return "\n".join(f"{name}: {value}" for name, value in headers.items())


def repeats_of(delivery: Delivery) -> list[Delivery]:
    same = Delivery.objects.filter(event_id=delivery.event_id, endpoint_id=delivery.endpoint_id)
    return list(same.filter(resend_of=delivery.pk).order_by("pk"))
