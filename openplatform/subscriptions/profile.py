"""How app webhooks are sent and retried."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from openplatform.events import audiences, catalogue, own_events, routing
from openplatform.models import PLATFORM_ID, Subscription
from openplatform.notices import notices
from openplatform.subscriptions import templates
from webhooks import exact_json
from webhooks.conf import Conf, conf
from webhooks.credentials import Credentials
from webhooks.engine.leased_deliveries import LeasedDelivery, Target
from webhooks.engine.profiles import FinalFailure, Profile
from webhooks.transport import signing
from webhooks.transport.reply import Fault, Reply

Mode = Subscription.SignMode
PERMANENT_FAULTS = (Fault.BLOCKED, Fault.INVALID_URL, Fault.NO_SUCH_HOST, Fault.UNTRUSTED_CERTIFICATE)
TOLERATED = timedelta(days=5)
# Each follows the prefix.
OWN_HEADERS = ("-Event", "-Event-Id", "-Delivery-Id", "-Attempt")


class Fit(NamedTuple):
    """A subscription's sign mode and options, ready for use."""

    scheme: signing.Scheme | None
    template: templates.Template | None
    is_tolerant: bool


def scheme_of(sign_mode: str, signature: dict[str, str] | None) -> signing.Scheme | None:
    if sign_mode == Mode.CUSTOM and signature:
        return signing.custom(**signature)
    schemes: dict[str, signing.Scheme | None] = {
        Mode.HMAC: signing.timestamped(conf().app_header_prefix),
        Mode.STANDARD: signing.standard(conf().standard_prefixes),
        Mode.ED25519: signing.standard(conf().standard_prefixes, signing.ED25519),
        Mode.NONE: None,
    }
    return schemes[sign_mode]


def _fit(target: Target) -> Fit:
    return _read_fit(target.style, target.options, conf())


@lru_cache(maxsize=10_000)
def _read_fit(sign_mode: str, stored: str, _settings: Conf) -> Fit:
    options = exact_json.DECODER.decode(stored)
    return Fit(
        scheme_of(sign_mode, options.get("signature")),
        templates.compiled(options["body_template"]) if "body_template" in options else None,
        options.get("failure_policy") == Subscription.FailurePolicy.TOLERANT,
    )


class AppProfile(Profile):
    name = Subscription.PROFILE
    counts_hours = True

    def retry_delays(self) -> Sequence[timedelta]:
        return conf().app_retry_delays

    def request(
        self, delivery: LeasedDelivery, credentials: Credentials, now: float
    ) -> tuple[dict[str, str], bytes]:
        prefix, message = conf().app_header_prefix, delivery.message
        scheme, template, _ = _fit(delivery.target)
        body = templates.render(template, message.body) if template else message.body
        headers = {
            **credentials.headers,
            "Content-Type": "application/json",
            f"{prefix}-Event": message.type,
            f"{prefix}-Event-Id": message.event_id,
            f"{prefix}-Delivery-Id": str(delivery.entry.delivery_id),
            f"{prefix}-Attempt": str(delivery.entry.attempt_count + 1),
        }
        if scheme:
            is_keyed = scheme.algorithm == signing.ED25519
            keys = credentials.private_keys(now) if is_keyed else credentials.signing_secrets(now)
            headers |= signing.sign(scheme, keys, message.event_id, now, body)
        return headers, body

    def body(self, event_body: bytes, style: str, options: dict[str, Any]) -> bytes:
        if "body_template" not in options:
            return event_body
        return templates.render(templates.compiled(options["body_template"]), event_body)

    def is_permanent(self, target: Target, reply: Reply) -> bool:
        if _fit(target).is_tolerant:
            return False
        if reply.status is None:
            return reply.fault in PERMANENT_FAULTS
        return 400 <= reply.status < 500 and reply.status not in (408, 429)

    def has_failed_enough(self, target: Target, *, in_a_row: int, seconds: float) -> bool:
        if _fit(target).is_tolerant:
            return seconds >= TOLERATED.total_seconds()
        return in_a_row >= conf().auto_disable_failures

    def is_gone(self, target: Target, reply: Reply) -> bool:
        is_standard = target.style in (Mode.STANDARD, Mode.ED25519)
        return reply.status == 410 and is_standard and not _fit(target).is_tolerant

    def refusals(self, deliveries: Sequence[LeasedDelivery]) -> dict[int, str]:
        for_sites = [
            one for one in deliveries if audiences.needs_a_grant(one.target.tenant_id, one.message.audience)
        ]
        if not for_sites:
            return {}
        granted = audiences.granted({one.target.tenant_id for one in for_sites})
        return {
            one.entry.delivery_id: "Not sent: the app no longer has the grant for this site"
            for one in for_sites
            if (one.target.tenant_id, one.message.audience) not in granted
        }

    def prepare_to_disable(self, target: Target) -> bool:
        return routing.note_change_unless_busy(target.tenant_id)

    def report_failures(self, failures: Sequence[FinalFailure]) -> None:
        failures = [one for one in failures if one.delivery.target.tenant_id != PLATFORM_ID]
        if pulled := {one.delivery.target.id for one in failures if not one.delivery.target.url}:
            # What a developer's laptop missed is not worth a mail to the app's owner.
            temporary = Subscription.objects.filter(pk__in=pulled, idle_seconds__isnull=False)
            ids = set(temporary.values_list("pk", flat=True))
            failures = [one for one in failures if one.delivery.target.id not in ids]
        notices.store(failures)
        own_events.raise_all(event for failure in failures for event in _own_events(failure))


def _own_events(failure: FinalFailure) -> Iterator[own_events.OwnEvent]:
    target, delivery_id = failure.delivery.target, failure.delivery.entry.delivery_id
    yield own_events.about_subscription(catalogue.DELIVERY_FAILED, target, deliveryId=delivery_id)
    if failure.disabled_endpoint:
        yield own_events.about_subscription(catalogue.DISABLED, target, automatic=True)
