"""What each argument of a subscription's functions may be."""

from collections.abc import Mapping
from typing import Any

from openplatform import lookups
from openplatform.events import catalogue
from openplatform.events.filters.rule import checked_filter
from openplatform.models import Subscription
from openplatform.subscriptions import receivers
from openplatform.subscriptions.profile import OWN_HEADERS
from openplatform.subscriptions.templates import checked_template
from webhooks import validation
from webhooks.access import as_client_id
from webhooks.conf import conf
from webhooks.credentials import MASK
from webhooks.errors import Invalid, Missing
from webhooks.transport import signing
from webhooks.transport.headers import clean_headers
from webhooks.validation import Rule, integer, naming, nullable, one_of

Mode = Subscription.SignMode

LONGEST_EXTERNAL_ID = 255
MAX_CONCURRENCY = 10_000
MAX_RATE_LIMIT = 100_000
MAX_OVERLAP_SECONDS = 30 * 24 * 3600
IDLE_SECONDS = (10, 30 * 24 * 3600)
PUSH, PULL = Subscription.Transport.values
ONLY_FOR_PUSH = ("auth", "tls", "rate_limit")
STATUSES = [Subscription.Status.ENABLED.value, Subscription.Status.DISABLED.value]

# What can be set on creation, and changed later.
FIELDS: dict[str, Rule] = {
    "name": validation.text(validation.LONGEST_NAME),
    "url": lambda value: "" if value in (None, "") else validation.url(value),
    "external_id": nullable(lambda value: validation.text(LONGEST_EXTERNAL_ID)(as_client_id(value))),
    "sign_mode": lambda value: one_of(Mode.values)(Mode.HMAC if value is None else value),
    "events": catalogue.checked_topics,
    "filter": checked_filter,
    # The rest of its rule needs the stored values: see `unmasked_headers`.
    "headers": lambda value: {} if value is None else validation.mapping(value),
    "status": one_of(STATUSES),
    "max_concurrency": integer(1, MAX_CONCURRENCY),
    "rate_limit": nullable(integer(1, MAX_RATE_LIMIT, note=" a second, or null for none")),
    "ordered": validation.boolean,
    "failure_policy": nullable(one_of(Subscription.FailurePolicy.values)),
    "body_template": checked_template,
    "signature": nullable(receivers.checked_signature),
    "auth": receivers.checked_auth,
    "tls": receivers.checked_tls,
    "transport": nullable(one_of([PUSH, PULL])),
    "idle_seconds": nullable(integer(*IDLE_SECONDS)),
}
ARGUMENTS: dict[str, Rule] = FIELDS | {
    "client_id": nullable(lookups.app),
    "all_apps": validation.boolean,
    "type": nullable(validation.text(128)),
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
    prefixes = [conf().app_header_prefix, "X-Zenith", *conf().standard_prefixes]
    with naming("headers"):
        return clean_headers(headers, reserved_prefixes=[f"{prefix}-" for prefix in prefixes])


def check_together(subscription: Subscription) -> None:
    """The rules between its fields, once they are assigned."""
    if subscription.transport == PULL:
        for name in ("masked_url", *ONLY_FOR_PUSH):
            if getattr(subscription, name):
                cause = "must be null where {} is pull, as no request is made"
                raise Invalid(name.removeprefix("masked_"), cause, mentions=["transport"])
    elif not subscription.masked_url:
        raise Missing("url", "is required")
    elif subscription.idle_seconds:
        raise Invalid("idle_seconds", "is only for the {} pull", mentions=["transport"])
    urls = subscription.masked_url, (subscription.auth or {}).get("token_url", "")
    if subscription.tls and not any(url.startswith("https:") for url in urls):
        raise Invalid("tls", "needs an https:// URL")
    if subscription.sign_mode != Mode.CUSTOM:
        if subscription.signature:
            raise Invalid("signature", "is only for the {} custom", mentions=["sign_mode"])
    elif not subscription.signature:
        raise Missing("signature", "is required where {} is custom", mentions=["sign_mode"])
    _check_each_header_is_sent_once(subscription)


def _check_each_header_is_sent_once(subscription: Subscription) -> None:
    signature = subscription.signature or {}
    senders = {name.lower(): "headers" for name in subscription.headers}
    for field, name in (
        ("auth", subscription.auth and "Authorization"),
        ("signature", signature.get("header")),
        ("signature", signature.get("timestamp_header")),
    ):
        if not name:
            continue
        if name.lower() in [f"{conf().app_header_prefix}{own}".lower() for own in OWN_HEADERS]:
            raise Invalid(field, f"{name} is sent with every delivery already")
        if name.lower() in senders:
            raise Invalid(field, f"{name} is set by {{}} already", mentions=[senders[name.lower()]])
        senders[name.lower()] = field
