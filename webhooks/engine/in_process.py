"""Deliveries to a callable, for a project's tests. All but the claim and the network is a worker's own."""

import secrets
from collections.abc import Callable, Mapping

from webhooks.conf import conf
from webhooks.db import clock
from webhooks.engine import leased_deliveries, preparing, sent_requests, sql, transitions
from webhooks.engine.verdicts import REFUSAL, Result, judge
from webhooks.models import QueueEntry
from webhooks.transport.headers import basic_authorization
from webhooks.transport.reply import Reply, status_text

# Takes a URL, headers and a body, and returns a status.
Send = Callable[[str, dict[str, str], bytes], int]


def attempt_each(send: Send, *, events_after: int) -> None:
    """Once each, in the order of publishing. What is to be pulled stays."""
    unfinished = QueueEntry.objects.filter(event_id__gt=events_after, queue__pulled=False)
    held_back = set()
    for *columns, is_ordered in unfinished.order_by("pk").values_list(
        *sql.Entry.__struct_fields__, "queue__ordered"
    ):
        entry = sql.Entry(*columns)
        order = entry.endpoint_id, entry.order_key
        if order not in held_back and not _attempt(entry, send) and is_ordered:
            held_back.add(order)


def _attempt(entry: sql.Entry, send: Send) -> bool:
    """Returns whether the delivery has ended."""
    lease, now = secrets.randbits(52), clock.unix_time()
    [delivery] = leased_deliveries.load([entry], lease).values()
    if refusal := preparing.refusals([delivery]).get(entry.delivery_id):
        result = Result(delivery, Reply(None, error=refusal), REFUSAL, now)
    else:
        reply = request = preparing.request_of(delivery, now)
        if not isinstance(request, Reply):
            status = send(
                delivery.target.url, request[0] | _login(delivery.target.credentials.auth), request[1]
            )
            error = "" if 200 <= status < 300 else status_text(status)
            reply = Reply(status, error=error, request=sent_requests.for_the_log(delivery.target, request[0]))
        assert isinstance(reply, Reply)
        result = Result(delivery, reply, judge(delivery, reply), now)
    assignment = sql.LaneAssignment(entry.delivery_id, None, entry.ordering, entry.is_wide)
    transitions.lease([assignment], lease=lease, until=now + conf().lease)
    transitions.record([result])
    return result.verdict.delay is None


def _login(auth: Mapping[str, str]) -> dict[str, str]:
    """An OAuth2 token would take the network."""
    is_basic = auth.get("type") == "basic"
    return {"Authorization": basic_authorization(auth["username"], auth["password"])} if is_basic else {}
