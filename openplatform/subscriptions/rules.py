"""What each argument of a subscription's functions may be."""

from collections.abc import Mapping
from typing import Any

from openplatform import lookups
from openplatform.events import catalogue, filters
from openplatform.models import MASK, Subscription
from webhooks import validation
from webhooks.conf import conf
from webhooks.errors import Invalid
from webhooks.transport import signing
from webhooks.transport.headers import clean_headers
from webhooks.validation import Rule, integer, naming, nullable, one_of

MAX_CONCURRENCY = 10_000
MAX_RATE_LIMIT = 100_000
MAX_OVERLAP_SECONDS = 30 * 24 * 3600
STATUSES = [Subscription.Status.ENABLED.value, Subscription.Status.DISABLED.value]

# What can be set on creation, and changed later.
FIELDS: dict[str, Rule] = {
    "name": validation.text(validation.LONGEST_NAME),
    "url": validation.url,
    "sign_mode": one_of(Subscription.SignMode.values),
    "events": catalogue.checked_topics,
    "filter": filters.checked_filter,
    # The rest of its rule needs the stored values: see `unmasked_headers`.
    "headers": lambda value: {} if value is None else validation.mapping(value),
    "status": one_of(STATUSES),
    "max_concurrency": integer(1, MAX_CONCURRENCY),
    "rate_limit": nullable(integer(1, MAX_RATE_LIMIT, note=" a second, or null for none")),
    "ordered": validation.boolean,
}
ARGUMENTS: dict[str, Rule] = FIELDS | {
    "client_id": lookups.app,
    "subscription": lookups.subscription,
    "secret": lambda value: signing.generate_secret() if value is None else validation.secret(value),
    "overlap_seconds": integer(0, MAX_OVERLAP_SECONDS, note=" (30 days)"),
}


def unmasked_headers(given: Mapping[str, Any], stored: Mapping[str, str]) -> dict[str, str]:
    kept = {name.lower(): value for name, value in stored.items()}
    headers = dict(given)
    for name in (name for name, value in given.items() if value == MASK):
        if name.strip().lower() not in kept:
            raise Invalid("headers", f"{name[:100]} has no stored value for the mask to keep")
        headers[name] = kept[name.strip().lower()]
    with naming("headers"):
        return clean_headers(headers, reserved_prefixes=[f"{conf().app_header_prefix}-", "X-Zenith-"])


def check_secret_suits(sign_mode: str, secret: str, *, field: str = "secret", prefix: str = "") -> None:
    if sign_mode == Subscription.SignMode.STANDARD:
        with naming(field, prefix=prefix):
            signing.standard_key(secret)
