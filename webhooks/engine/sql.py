"""The statements that change something for every event or delivery. What is rarer uses the ORM."""

from datetime import datetime
from uuid import UUID

from msgspec import Struct

from webhooks.db.statements import Statement
from webhooks.engine.tuning import LANES


class Key(Struct):
    id: int


# Publishing


class NewEvent(Struct):
    uuid: UUID
    type: str
    audience: str
    idempotency_key: str | None
    body: bytes
    ordering_key: str | None = None
    own_id: str | None = None
    # Set as it is stored.
    id: int = 0
    created_at: datetime | None = None


INSERT_EVENTS = Statement(
    """
    INSERT INTO webhooks_event
        (id, uuid, own_id, type, audience, idempotency_key, ordering_key, body, created_at)
    SELECT r.id, r.uuid, r.own_id, r.type, r.audience, r.idempotency_key, r.ordering_key, r.body, r.created_at
    FROM rows
    """,
    NewEvent,
)

INSERT_EVENTS_IF_NEW = Statement(f"{INSERT_EVENTS.text} ON CONFLICT DO NOTHING RETURNING id", NewEvent)


class NewDelivery(Struct):
    event_id: int
    event_type: str
    size: int
    endpoint_id: int
    queue_id: int
    tenant_id: int
    profile: str
    is_test: bool = False
    is_wide: bool = False
    order_key: int = 0
    resend_of: int | None = None
    job_id: int | None = None
    # Set as it is stored.
    id: int = 0


INSERT_DELIVERIES = Statement(
    """
    INSERT INTO webhooks_delivery (id, event_id, event_type, endpoint_id, tenant_id, profile, is_test,
                                   resend_of, job_id, created_at)
    SELECT r.id, r.event_id, r.event_type, r.endpoint_id, r.tenant_id, r.profile, r.is_test,
           r.resend_of, r.job_id, :now FROM rows
    """,
    NewDelivery,
)


class Entry(Struct):
    delivery_id: int
    queue_id: int
    endpoint_id: int
    event_id: int
    position: int
    size: int
    attempt_count: int
    interruptions: int
    is_test: bool
    is_wide: bool = False
    order_key: int = 0
    ordering: int = 0
    due_at: float = 0


ENTRY_COLUMNS = ", ".join(Entry.__struct_fields__)

INSERT_ENTRIES = Statement(
    f"""
    INSERT INTO webhooks_queueentry ({ENTRY_COLUMNS}, state)
    SELECT r.delivery_id, r.queue_id, r.endpoint_id, r.event_id, r.position, r.size, r.attempt_count,
           r.interruptions, r.is_test, r.is_wide, r.order_key, r.ordering, r.due_at, 'ready' FROM rows
    """,
    Entry,
)

# Of these events, those with more deliveries than lanes.
WIDE_EVENTS = Statement(
    f"SELECT event_id FROM webhooks_delivery WHERE event_id = r.id LIMIT 1 OFFSET {LANES}", Key, replan=True
)

# An event turns wide with its sixth delivery, so no more than those can be unmarked.
MARK_WIDE = Statement(
    f"""
    UPDATE webhooks_queueentry SET is_wide = true FROM rows WHERE NOT is_wide
    AND delivery_id IN (SELECT id FROM webhooks_delivery WHERE event_id = r.id LIMIT {LANES + 1})
    """,
    Key,
    replan=True,
)

# Leasing


class LaneAssignment(Struct):
    delivery_id: int
    lane: int | None
    ordering: int
    is_wide: bool
    pulled_request: str | None = None


LEASE_ENTRIES = Statement(
    """
    UPDATE webhooks_queueentry
    SET state = 'leased', lease = :lease, lane = r.lane, ordering = r.ordering, due_at = :until,
        pulled_at = :pulled_at, pulled_request = r.pulled_request FROM rows
    WHERE webhooks_queueentry.delivery_id = ANY(ARRAY[r.delivery_id])
      AND webhooks_queueentry.is_wide = r.is_wide
    RETURNING webhooks_queueentry.delivery_id
    """,
    LaneAssignment,
)


class Hold(Struct):
    delivery_id: int
    ordering: int


HOLD_ENTRIES = Statement(
    """
    UPDATE webhooks_queueentry SET state = 'held', ordering = r.ordering FROM rows
    WHERE webhooks_queueentry.delivery_id = ANY(ARRAY[r.delivery_id])
    """,
    Hold,
)


class OrderKey(Struct, frozen=True):
    endpoint_id: int
    order_key: int


FIRST_OF_KEY = """
    FROM webhooks_queueentry AS same
    WHERE same.ordering > 0 AND same.endpoint_id = r.endpoint_id AND same.order_key = r.order_key
    ORDER BY same.position LIMIT 1
"""

RELEASE_FIRST_IF_HELD = Statement(
    f"""
    UPDATE webhooks_queueentry SET state = 'ready' FROM rows
    WHERE delivery_id = ANY(ARRAY[(SELECT same.delivery_id {FIRST_OF_KEY})]) AND state || '' = 'held'
    RETURNING queue_id, position
    """,
    OrderKey,
)

LOAD_EVENTS = Statement(
    "SELECT id, own_id, replace(CAST(uuid AS text), '-', ''), type, audience,"
    " CASE WHEN :with_bodies THEN body END FROM webhooks_event WHERE id = ANY(:ids)",
    replan=True,
)

LOAD_ENDPOINTS = Statement(
    "SELECT id, profile, tenant_id, masked_url, style, status, options, sealed_credentials"
    " FROM webhooks_endpoint WHERE id = ANY(:ids)",
    replan=True,
)

# Recording. The first two are the fence: they return only what is still held under the same lease.


class Lease(Struct):
    delivery_id: int
    lease: int


DELETE_ENTRIES_IF_LEASED = Statement(
    """
    DELETE FROM webhooks_queueentry USING rows
    WHERE webhooks_queueentry.delivery_id = ANY(ARRAY[r.delivery_id]) AND webhooks_queueentry.lease = r.lease
    RETURNING webhooks_queueentry.delivery_id, r.lease
    """,
    Lease,
)


class Requeued(Struct):
    delivery_id: int
    lease: int
    state: str
    due_at: float
    attempt_count: int
    interruptions: int
    ordering: int


REQUEUE_ENTRIES_IF_LEASED = Statement(
    """
    UPDATE webhooks_queueentry
    SET state = r.state, due_at = r.due_at, attempt_count = r.attempt_count, interruptions = r.interruptions,
        ordering = r.ordering, lane = NULL, lease = NULL, pulled_request = NULL
    FROM rows
    WHERE webhooks_queueentry.delivery_id = ANY(ARRAY[r.delivery_id]) AND webhooks_queueentry.lease = r.lease
    RETURNING webhooks_queueentry.delivery_id, r.lease
    """,
    Requeued,
)


class Progress(Struct):
    delivery_id: int
    state: str
    attempt_count: int
    interruptions: int
    unsent_reason: str
    next_attempt_at: datetime | None
    finished_at: datetime | None


UPDATE_DELIVERIES = Statement(
    """
    UPDATE webhooks_delivery
    SET state = r.state, attempt_count = r.attempt_count, interruptions = r.interruptions,
        unsent_reason = r.unsent_reason, next_attempt_at = r.next_attempt_at, finished_at = r.finished_at,
        trouble = CASE WHEN r.state IN ('retrying', 'failed') THEN r.state END
    FROM rows WHERE id = ANY(ARRAY[r.delivery_id])
    """,
    Progress,
)


class NewAttempt(Struct):
    delivery_id: int
    sequence: int
    number: int
    url: str
    response_status: int | None
    response_body: str
    fault: str
    error: str
    duration_ms: int
    created_at: datetime
    request: str | None
    response_headers: str | None


INSERT_ATTEMPTS = Statement(
    """
    INSERT INTO webhooks_attempt (delivery_id, sequence, number, url, response_status, response_body,
                                  fault, error, duration_ms, created_at, request, response_headers)
    SELECT r.delivery_id, r.sequence, r.number, r.url, r.response_status, r.response_body,
           r.fault, r.error, r.duration_ms, r.created_at, r.request, r.response_headers FROM rows
    """,
    NewAttempt,
)


class EndpointNews(Struct):
    endpoint_id: int
    failures: int = 0
    # With -1, the count stays as it is.
    times_enabled: int = -1
    # With 0, it has had a success. With -1, nothing that counts has failed.
    failing_since: float = -1
    succeeded: int = 0
    retried: int = 0
    failed: int = 0


UPDATE_ENDPOINT_HEALTH = Statement(
    """
    INSERT INTO webhooks_endpointhealth AS known
        (endpoint_id, failures, times_enabled, failing_since, last_delivery_at)
    SELECT r.endpoint_id, r.failures, r.times_enabled, r.failing_since, :now FROM rows
    ON CONFLICT (endpoint_id) DO UPDATE SET last_delivery_at = excluded.last_delivery_at,
        failures = CASE WHEN excluded.times_enabled < 0 THEN known.failures ELSE excluded.failures END,
        failing_since = CASE WHEN excluded.failing_since = 0 OR known.failing_since <= 0
                             THEN excluded.failing_since ELSE known.failing_since END,
        times_enabled = greatest(known.times_enabled, excluded.times_enabled)
    """,
    EndpointNews,
)


ADD_TO_ENDPOINT_HOURS = Statement(
    """
    INSERT INTO webhooks_endpointhour AS known (endpoint_id, hour, succeeded, retried, failed)
    SELECT r.endpoint_id, :hour, r.succeeded, r.retried, r.failed FROM rows
    ON CONFLICT (endpoint_id, hour) DO UPDATE SET succeeded = known.succeeded + excluded.succeeded,
        retried = known.retried + excluded.retried, failed = known.failed + excluded.failed
    """,
    EndpointNews,
)


class QueueNews(Struct):
    queue_id: int
    answers: int = 0
    answer_ms: int = 0
    timeouts: int = 0
    # When the last of those that timed out had started.
    timed_out_start: float = 0
    held_until: float = 0
    held_url: int = 0


# Requests that time out together are one wave, and those that an answer has overtaken are none.
_IS_A_WAVE = "r.timeouts > 0 AND r.timed_out_start > greatest(answered_at, timed_out_at)"

# Each timeout shrinks the window, and each answer makes room for two more requests. Each wave of timeouts
# lowers the rank by one, and an answer restores it.
UPDATE_QUEUE_HEALTH = Statement(
    f"""
    UPDATE webhooks_queuehealth AS h
    SET current_window = (
            SELECT greatest(base_window,
                            least(max_concurrency, current_window / (1 + r.timeouts) + 2 * r.answers))
            FROM webhooks_queue WHERE id = ANY(ARRAY[r.queue_id])
        ),
        rank = CASE WHEN r.answers > 0 THEN 0 WHEN {_IS_A_WAVE} THEN least(rank + 1, 2) ELSE rank END,
        timeouts = CASE WHEN r.answers > 0 THEN 0 WHEN {_IS_A_WAVE} THEN h.timeouts + 1 ELSE h.timeouts END,
        timed_out_at = CASE WHEN {_IS_A_WAVE} THEN :now ELSE timed_out_at END,
        latency_ms = CASE WHEN r.answers > 0 THEN r.answer_ms / r.answers ELSE latency_ms END,
        answered_at = CASE WHEN r.answers > 0 THEN :now ELSE answered_at END,
        held_url = CASE WHEN r.held_until = 0 THEN h.held_url
                        WHEN h.held_until > :now AND h.held_url <> r.held_url THEN 0 ELSE r.held_url END,
        held_until = greatest(h.held_until, r.held_until)
    FROM rows WHERE h.queue_id = ANY(ARRAY[r.queue_id])
    """,
    QueueNews,
)


class Count(Struct):
    minute: int
    profile: str
    name: str
    amount: int


ADD_TO_COUNTERS = Statement(
    """
    INSERT INTO webhooks_tally (minute, profile, name, value)
    SELECT r.minute, r.profile, r.name, r.amount FROM rows
    ON CONFLICT (minute, profile, name) DO UPDATE SET value = webhooks_tally.value + excluded.value
    """,
    Count,
)
