"""From a leased delivery to its request, or to why there is none. Lanes and pulls share it."""

import logging
from collections import defaultdict
from collections.abc import Iterable

from webhooks.engine.leased_deliveries import LeasedDelivery
from webhooks.engine.profiles import profiles
from webhooks.models import Endpoint
from webhooks.transport.reply import Failure, Fault, Reply

logger = logging.getLogger("hooklane.deliveries")

DISABLED = "Not sent: the subscription was disabled"
DELETED = "Not sent: the endpoint was deleted"
_UNSENDABLE: dict[str, str] = {Endpoint.Status.DISABLED: DISABLED, Endpoint.Status.DELETED: DELETED}


def refusals(loaded: Iterable[LeasedDelivery]) -> dict[int, str]:
    """By delivery id, why any of these may no longer be sent."""
    found = {}
    by_profile = defaultdict(list)
    for delivery in loaded:
        status = delivery.target.status
        if status in _UNSENDABLE and not (delivery.entry.is_test and status == Endpoint.Status.DISABLED):
            found[delivery.entry.delivery_id] = _UNSENDABLE[status]
        else:
            by_profile[delivery.target.profile].append(delivery)
    for profile, its_deliveries in by_profile.items():
        found |= profiles()[profile].refusals(its_deliveries)
    return found


def request_of(delivery: LeasedDelivery, now: float) -> tuple[dict[str, str], bytes] | Reply:
    """Its headers and body, or a reply with the fault."""
    target = delivery.target
    if target.obstacle:
        return Reply(None, fault=Fault.LOCAL, error=f"Not sent. {target.obstacle}")
    try:
        return profiles()[target.profile].request(delivery, target.credentials, now)
    except Failure as failure:
        return Reply(None, fault=failure.fault, error=str(failure))
    except Exception as error:
        return internal_error(delivery, error)


def internal_error(delivery: LeasedDelivery, error: Exception) -> Reply:
    logger.error("could not send", exc_info=error, extra={"delivery_id": delivery.entry.delivery_id})
    return Reply(None, fault=Fault.LOCAL, error=f"Interrupted by an internal error ({type(error).__name__})")
