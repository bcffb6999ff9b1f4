"""What the log keeps of a request. The body isn't among it, as the event and the options give it again."""

import msgspec

from webhooks import exact_json
from webhooks.credentials import MASK
from webhooks.engine.leased_deliveries import Target
from webhooks.engine.profiles import profiles
from webhooks.models import Delivery
from webhooks.transport.adapter import DEFAULT_HEADERS
from webhooks.transport.reply import Failure


class SentRequest(msgspec.Struct, array_like=True):
    headers: dict[str, str]
    options: msgspec.Raw


def for_the_log(target: Target, headers: dict[str, str]) -> str:
    credentials = target.credentials
    if credentials.headers or credentials.token or credentials.auth:
        headers = headers | dict.fromkeys(credentials.headers, MASK)
        if credentials.token:
            headers |= {name: MASK for name, value in headers.items() if value.endswith(credentials.token)}
        if credentials.auth:
            headers["Authorization"] = MASK
    return msgspec.json.encode(SentRequest(headers, msgspec.Raw(target.options))).decode()


def last_of(delivery: Delivery) -> tuple[dict[str, str], bytes | None]:
    """Its headers and body. Before any request, there are no headers, and the body is the one to come."""
    attempts = sorted(delivery.attempts.all(), key=lambda attempt: attempt.sequence)
    endpoint, headers = delivery.endpoint, {}
    options = endpoint.options if not delivery.attempt_count else {}
    for attempt in (one for one in attempts if one.request):
        sent = msgspec.json.decode(attempt.request or "", type=SentRequest)
        own = {name.lower() for name in sent.headers}
        usual = {
            name: value for name, value in DEFAULT_HEADERS.items() if attempt.url and name.lower() not in own
        }
        headers, options = sent.headers | usual, exact_json.DECODER.decode(sent.options)
    try:
        return headers, profiles()[delivery.profile].body(bytes(delivery.event.body), endpoint.style, options)
    except Failure:
        return headers, None
