"""Why an attempt failed and how a delivery stands, as data that any door can show."""

from typing import NamedTuple

from webhooks.db import clock
from webhooks.engine.monitoring import status
from webhooks.models import Attempt, Delivery, Endpoint, QueueEntry, QueueHealth
from webhooks.transport.reply import Fault
from webhooks.wording import counted


class Explanation(NamedTuple):
    # For programs to tell the cases apart.
    reason: str
    text: str
    # What only whoever runs Hooklane can do about it.
    for_operator: str = ""

    def in_full(self) -> str:
        return f"{self.text} {self.for_operator}".strip()


_FAULTS: dict[str, Explanation] = {
    Fault.BLOCKED: Explanation(
        "blocked_address",
        "The address guard stopped the request, because the host is not a public address.",
        "If it should be reached, add it to OPEN_WEBHOOK_ALLOWED_HOSTS.",
    ),
    Fault.INVALID_URL: Explanation("invalid_url", "The URL cannot be used. Correct it."),
    Fault.NO_SUCH_HOST: Explanation(
        "no_such_host", "The host name does not exist. Look for a typo or a domain that has expired."
    ),
    Fault.RESOLVER_DOWN: Explanation(
        "dns", "DNS gave no answer.", "If many endpoints show this, check the workers' resolver."
    ),
    Fault.UNTRUSTED_CERTIFICATE: Explanation(
        "certificate",
        "The receiver's certificate is not from a trusted authority, or a part of its chain is missing. "
        "If the authority is your own, give it to this endpoint as its private CA.",
        "One for all endpoints goes in WEBHOOK_CA_BUNDLE.",
    ),
    Fault.TLS: Explanation("tls", "No secure connection could be made. The port may not speak HTTPS."),
    Fault.CONNECTION: Explanation(
        "connection", "The receiver refused or dropped the connection. Check that it is up, and reachable."
    ),
    Fault.TIMEOUT: Explanation(
        "timeout",
        "The receiver did not answer in time. It may have handled the request all the same. "
        "Answer first, and do slow work afterwards.",
    ),
    Fault.PROTOCOL: Explanation("protocol", "What answered at that address does not speak HTTP properly."),
    Fault.TOKEN: Explanation(
        "token", "The token URL gave no OAuth2 token. Check it, and the client's id, secret and scope."
    ),
    Fault.UNACKNOWLEDGED: Explanation(
        "unacknowledged", "It was pulled, but not acknowledged in time. A longer ackSeconds may help."
    ),
    Fault.TOO_LARGE: Explanation(
        "too_large", "The body template made too large a body. That does not count against the endpoint."
    ),
    "": Explanation("acknowledged", "It was pulled and acknowledged."),
    Fault.LOCAL: Explanation(
        "our_fault",
        "The fault was on our side. It used up no attempt and does not count against the endpoint.",
    ),
}
# By words of OpenSSL's message.
_CERTIFICATES = {
    "has expired": "The receiver's certificate has expired. Renew it.",
    "not yet valid": "The receiver's certificate is not valid yet.",
    "mismatch": "The receiver's certificate is for another name than the URL's host. Correct one of them.",
}
_CREDENTIALS = "The receiver did not accept the credentials. Its secret or token may differ from ours."
_GATEWAY = "The receiver is down or overloaded, or its proxy could not reach it."
_STATUSES = {
    401: _CREDENTIALS,
    403: _CREDENTIALS,
    404: "The receiver has nothing at that path. The URL may be wrong or out of date.",
    405: "The receiver does not take POST requests at that path.",
    408: "The receiver gave up waiting for the request.",
    410: "The receiver says that this endpoint is gone for good.",
    413: "The payload is larger than the receiver accepts.",
    429: "The receiver asks for fewer requests.",
    502: _GATEWAY,
    503: _GATEWAY,
    504: _GATEWAY,
}
_CLASSES = {
    2: Explanation("accepted", "The receiver accepted it."),
    3: Explanation(
        "redirect", "The receiver answered with a redirect, which is never followed. Use the final URL."
    ),
    4: Explanation("rejected", "The receiver rejected the request. Its reply may say why."),
    5: Explanation("receiver_error", "The receiver ran into an error of its own. Look in its logs."),
}
_ODD_STATUS = Explanation("protocol", "The receiver's status is not a known one.")


def of_attempt(attempt: Attempt) -> Explanation:
    if attempt.fault == Fault.UNTRUSTED_CERTIFICATE:
        for words, text in _CERTIFICATES.items():
            if words in attempt.error:
                return Explanation("certificate", text)
    if attempt.response_status is None:
        return _FAULTS[attempt.fault]
    general = _CLASSES.get(attempt.response_status // 100, _ODD_STATUS)
    return general._replace(text=_STATUSES.get(attempt.response_status, general.text))


def of_delivery(delivery: Delivery) -> Explanation:
    """Its reason is how it ended or what it waits for. Its text also says why its last attempt failed."""
    last, tries = delivery.last_attempt, counted(delivery.attempt_count, "attempt")
    if delivery.state == Delivery.State.SUCCEEDED:
        return Explanation("delivered", f"Delivered, in {tries}.")
    if delivery.unsent_reason:
        return Explanation("not_sent", f"{delivery.unsent_reason}.")
    _, cause, for_operator = of_attempt(last) if last else Explanation("", "")
    if delivery.state == Delivery.State.FAILED:
        return Explanation("failed", f"Failed for good, after {tries}. {cause}".strip(), for_operator)
    reason, wait = _what_it_waits_for(delivery)
    return Explanation(
        reason, f"{cause} {wait}".strip(), "No worker is running." if reason == "no_worker" else for_operator
    )


def _what_it_waits_for(delivery: Delivery) -> tuple[str, str]:
    entry = QueueEntry.objects.filter(delivery=delivery).select_related("queue__health").first()
    if entry and entry.state == QueueEntry.State.LEASED and entry.pulled_at:
        return "awaits_ack", "It has been pulled, and waits to be acknowledged."
    if entry is None or entry.state == QueueEntry.State.LEASED:
        return "sending", "It is being sent now."
    if status.paused():
        return "paused", "It waits, because all delivery is paused."
    if entry.queue.pulled and entry.state == QueueEntry.State.READY:
        return "awaits_pull", "It waits to be pulled."
    if not status.live_workers():
        return "no_worker", "It waits, because sending is interrupted on our side."
    if delivery.endpoint.status == Endpoint.Status.DELETED or entry.queue.closed_at:
        return "not_sent", "Its recipient was deleted, so it will not be sent."
    if entry.state == QueueEntry.State.WAITING and delivery.next_attempt_at:
        return "awaits_retry", "It waits for its next attempt."
    if entry.state == QueueEntry.State.HELD:
        return "held_in_order", "It waits until an earlier delivery of the same order has gone."
    health = entry.queue.health
    is_its_receivers = health.held_until > clock.unix_time() and not entry.queue.shared_origin
    if is_its_receivers or entry.state == QueueEntry.State.WAITING:
        return "retry_after", "It waits, because the receiver asked for a pause with Retry-After."
    if health.rank == QueueHealth.Rank.TIMING_OUT:
        return "queued", "It waits its turn: the receiver has been timing out, so it is sent little."
    if entry.queue.rate_limit:
        return "queued", f"It waits its turn, under a limit of {entry.queue.rate_limit:,} requests a second."
    return "queued", "It waits its turn among this receiver's deliveries."
