"""How app webhooks are sent and retried."""

from collections.abc import Sequence
from datetime import timedelta

from openplatform.events import audiences, routing
from openplatform.models import Subscription
from openplatform.notices import notices
from webhooks.conf import conf
from webhooks.credentials import Credentials
from webhooks.engine.leased_deliveries import LeasedDelivery, Target
from webhooks.engine.profiles import FinalFailure, Profile
from webhooks.transport.reply import Fault, Reply
from webhooks.transport.signing import standard_signature, timestamped_signature

HMAC, STANDARD = Subscription.SignMode.HMAC.value, Subscription.SignMode.STANDARD.value
PERMANENT_FAULTS = (Fault.BLOCKED, Fault.INVALID_URL, Fault.NO_SUCH_HOST, Fault.UNTRUSTED_CERTIFICATE)


class AppProfile(Profile):
    name = Subscription.PROFILE

    def retry_delays(self) -> Sequence[timedelta]:
        return conf().app_retry_delays

    def failure_limit(self) -> int:
        return conf().auto_disable_failures

    def request(
        self, delivery: LeasedDelivery, credentials: Credentials, now: float
    ) -> tuple[dict[str, str], bytes]:
        prefix, message, timestamp = conf().app_header_prefix, delivery.message, int(now)
        headers = {
            **credentials.headers,
            "Content-Type": "application/json",
            f"{prefix}-Event": message.type,
            f"{prefix}-Event-Id": message.event_id,
            f"{prefix}-Delivery-Id": str(delivery.entry.delivery_id),
            f"{prefix}-Attempt": str(delivery.entry.attempt_count + 1),
        }
        secrets = credentials.signing_secrets(now)
        if delivery.target.style == HMAC:
            headers[f"{prefix}-Signature"] = timestamped_signature(secrets, timestamp, message.body)
        elif delivery.target.style == STANDARD:
            headers["webhook-id"] = message.event_id
            headers["webhook-timestamp"] = str(timestamp)
            headers["webhook-signature"] = standard_signature(
                secrets, message.event_id, timestamp, message.body
            )
        return headers, message.body

    def is_permanent(self, reply: Reply) -> bool:
        if reply.status is None:
            return reply.fault in PERMANENT_FAULTS
        return 400 <= reply.status < 500 and reply.status not in (408, 429)

    def is_gone(self, target: Target, reply: Reply) -> bool:
        return reply.status == 410 and target.style == STANDARD

    def refusals(self, deliveries: Sequence[LeasedDelivery]) -> dict[int, str]:
        for_sites = [one for one in deliveries if one.message.audience.startswith(audiences.SITE)]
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
        notices.store(failures)
