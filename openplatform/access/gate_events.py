"""The events that the gate raises, and how often each may be."""

import logging
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from django.db import transaction
from rest_framework.request import Request

from openplatform.access import allowances
from openplatform.access.quotas import Use
from openplatform.events.publishing import publish
from webhooks.db.connections import UNAVAILABLE
from webhooks.db.statements import Statement

logger = logging.getLogger("hooklane.gate")

CALL_EVENTS_A_MINUTE = 60
WARNING_PERCENTAGES = (80, 95)
EXCEEDED_EVERY = {"qps": timedelta(minutes=1), "daily": timedelta(hours=1), "monthly": timedelta(hours=6)}
LONGEST_PATH = 2048

# Read without a lock, so that a flood of refused calls writes nothing.
_SILENCED = Statement(
    "SELECT name FROM openplatform_alarmlimit WHERE app_id = :app_id AND silent_until > :now"
)


class GateEvent(NamedTuple):
    """It counts against the limit called `name` until `counts_until`, and `most` may count at once."""

    type: str
    data: dict[str, Any]
    name: str
    counts_until: float
    most: int = 1


def scope_denied(request: Request, scope: str, now: float) -> GateEvent:
    return _about_call("app.scope.denied", request, now, scope=scope)


def call_failed(request: Request, status: int, now: float) -> GateEvent:
    return _about_call("app.call.failed", request, now, statusCode=status)


def quota_warnings(use: Use) -> Iterator[GateEvent]:
    percentage = use.used * 100 // use.cap
    for threshold in WARNING_PERCENTAGES:
        if use.dimension != "qps" and percentage >= threshold:
            data = {
                "dimension": use.dimension,
                "used": use.used,
                "limit": use.cap,
                "percentage": percentage,
                "threshold": threshold,
            }
            yield GateEvent("app.quota.warning", data, f"{use.dimension} at {threshold}", use.ends_at)


def quota_exceeded(use: Use, now: float) -> GateEvent:
    data = {"limit": use.dimension, "value": use.cap}
    until = now + EXCEEDED_EVERY[use.dimension].total_seconds()
    return GateEvent("app.quota.exceeded", data, f"{use.dimension} exceeded", until)


def raise_events(app_id: int, client_id: str, events: Sequence[GateEvent], now: float) -> None:
    """Never raises: the caller's answer doesn't depend on it."""
    if not events:
        return
    try:
        silenced = {name for (name,) in _SILENCED(app_id=app_id, now=now)}
    except Exception as error:
        _log_failure(client_id, error)
        return
    for event in events:
        try:
            if event.name not in silenced:
                _publish_within_limit(app_id, client_id, event, now)
        except Exception as error:
            _log_failure(client_id, error)


def _about_call(event_type: str, request: Request, now: float, **data: Any) -> GateEvent:
    call = {"method": request.method, "path": request.path[:LONGEST_PATH]}
    return GateEvent(event_type, call | data, event_type, now + 60, CALL_EVENTS_A_MINUTE)


def _publish_within_limit(app_id: int, client_id: str, event: GateEvent, now: float) -> None:
    # One transaction, so that an event which could not be stored is raised by the next call.
    with transaction.atomic():
        if allowances.take(app_id, event.name, now=now, until=event.counts_until, most=event.most):
            publish(event.type, event.data, client_id=client_id)


def _log_failure(client_id: str, error: Exception) -> None:
    logger.warning(
        "the gate could not raise an event: %s",
        error,
        exc_info=not isinstance(error, UNAVAILABLE),
        extra={"client_id": client_id},
    )
