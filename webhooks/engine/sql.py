"""The statements that run for every event or delivery. Everything else uses the ORM."""

from datetime import datetime
from uuid import UUID

from msgspec import Struct

from webhooks.db.statements import Statement

# Publishing


class NewEvent(Struct):
    uuid: UUID
    type: str
    audience: str
    idempotency_key: str | None
    body: bytes


INSERT_EVENTS = Statement(
    """
    INSERT INTO webhooks_event (uuid, type, audience, idempotency_key, body, created_at)
    SELECT r.uuid, r.type, r.audience, r.idempotency_key, r.body, :now FROM rows
    ON CONFLICT (audience, idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING
    RETURNING id, replace(CAST(uuid AS text), '-', '')
    """,
    NewEvent,
)


class NewDelivery(Struct):
    event_id: int
    event_type: str
    size: int
    endpoint_id: int
    queue_id: int
    tenant_id: int
    profile: str
    is_test: bool = False


INSERT_DELIVERIES = Statement(
    """
    INSERT INTO webhooks_delivery (event_id, event_type, endpoint_id, tenant_id, profile, is_test, created_at)
    SELECT r.event_id, r.event_type, r.endpoint_id, r.tenant_id, r.profile, r.is_test, :now FROM rows
    RETURNING id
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


ENTRY_COLUMNS = ", ".join(Entry.__struct_fields__)

INSERT_ENTRIES = Statement(
    f"""
    INSERT INTO webhooks_queueentry ({ENTRY_COLUMNS}, state, due_at)
    SELECT r.delivery_id, r.queue_id, r.endpoint_id, r.event_id, r.position, r.size,
           r.attempt_count, r.interruptions, r.is_test, 'ready', :now FROM rows
    """,
    Entry,
)

# Claiming

LEASED_ENTRIES = Statement("""
    SELECT queue_id, endpoint_id, event_id, lease, lane, attempt_count, due_at
    FROM webhooks_queueentry WHERE state = 'leased'
""")

# Hops along the index from queue to queue, so a queue's backlog costs nothing.
QUEUES_WITH_READY_ENTRIES = Statement("""
    WITH RECURSIVE busy (id) AS (
        SELECT (SELECT queue_id FROM webhooks_queueentry WHERE state = 'ready' ORDER BY queue_id LIMIT 1)
        WHERE NOT EXISTS (SELECT 1 FROM webhooks_pause)
        UNION ALL
        SELECT (SELECT queue_id FROM webhooks_queueentry WHERE state = 'ready' AND queue_id > busy.id
                ORDER BY queue_id LIMIT 1)
        FROM busy WHERE busy.id IS NOT NULL
    )
    SELECT q.id, q.tenant_id, q.max_concurrency, q.rate_limit, q.ordered, q.first_attempts_in_order,
           q.base_window, h.current_window, h.rank, h.latency_ms, h.answered_at, h.next_start_at,
           CASE WHEN q.ordered THEN (
               SELECT position FROM webhooks_queueentry
               WHERE state = 'waiting' AND queue_id = q.id AND position > 0 AND position < :out_of_order
               ORDER BY position LIMIT 1
           ) END
    FROM busy CROSS JOIN webhooks_queue AS q CROSS JOIN webhooks_queuehealth AS h
    WHERE q.id = ANY(ARRAY[busy.id]) AND h.queue_id = ANY(ARRAY[busy.id]) AND q.closed_at IS NULL
""")

ENDPOINTS_WITH_A_DELAYED_FIRST_ATTEMPT = Statement("""
    SELECT DISTINCT endpoint_id FROM webhooks_queueentry
    WHERE state = 'waiting' AND attempt_count = 0 AND queue_id = ANY(:queues) AND position > 0
""")


class Page(Struct):
    queue_id: int
    after_position: int
    page_size: int
    keeps_order: bool


READY_ENTRIES = Statement(
    f"""
    SELECT {ENTRY_COLUMNS} FROM webhooks_queueentry
    WHERE state = 'ready' AND queue_id = r.queue_id AND position > r.after_position
      AND (r.keeps_order OR NOT event_id = ANY(:full_events))
      AND NOT (attempt_count = 0 AND position > 0 AND endpoint_id = ANY(:held_endpoints))
    ORDER BY position LIMIT r.page_size
    """,
    Page,
)

BEST_HEALTH_WAITING = Statement("""
    SELECT d.event_id, min(h.rank)
    FROM webhooks_delivery AS d CROSS JOIN webhooks_queueentry AS e CROSS JOIN webhooks_queue AS q
    CROSS JOIN webhooks_queuehealth AS h
    WHERE d.event_id = ANY(:events) AND e.delivery_id = ANY(ARRAY[d.id]) AND q.id = ANY(ARRAY[e.queue_id])
      AND h.queue_id = ANY(ARRAY[e.queue_id])
      AND e.state || '' = 'ready' AND q.closed_at IS NULL AND NOT d.id = ANY(:taken)
    GROUP BY d.event_id
""")


class LaneAssignment(Struct):
    delivery_id: int
    lane: int


LEASE_ENTRIES = Statement(
    """
    UPDATE webhooks_queueentry SET state = 'leased', lease = :lease, lane = r.lane, due_at = :until FROM rows
    WHERE webhooks_queueentry.delivery_id = ANY(ARRAY[r.delivery_id])
    RETURNING webhooks_queueentry.delivery_id
    """,
    LaneAssignment,
)


class Pace(Struct):
    queue_id: int
    next_start_at: float


PACE_QUEUES = Statement(
    """
    UPDATE webhooks_queuehealth SET next_start_at = r.next_start_at
    FROM rows WHERE webhooks_queuehealth.queue_id = ANY(ARRAY[r.queue_id])
    """,
    Pace,
)

LOAD_EVENTS = Statement(
    "SELECT id, replace(CAST(uuid AS text), '-', ''), type, audience, body"
    " FROM webhooks_event WHERE id = ANY(:ids)",
    replan=True,
)

LOAD_ENDPOINTS = Statement(
    "SELECT id, profile, tenant_id, masked_url, style, status, sealed_credentials"
    " FROM webhooks_endpoint WHERE id = ANY(:ids)",
    replan=True,
)

# Recording. The first two are the fence: they return only what is still held under the same lease.


class Held(Struct):
    delivery_id: int
    lease: int


DELETE_ENTRIES_IF_LEASED = Statement(
    """
    DELETE FROM webhooks_queueentry USING rows
    WHERE webhooks_queueentry.delivery_id = ANY(ARRAY[r.delivery_id]) AND webhooks_queueentry.lease = r.lease
    RETURNING webhooks_queueentry.delivery_id, r.lease
    """,
    Held,
)


class Requeued(Struct):
    delivery_id: int
    lease: int
    state: str
    due_at: float
    attempt_count: int
    interruptions: int


REQUEUE_ENTRIES_IF_LEASED = Statement(
    """
    UPDATE webhooks_queueentry
    SET state = r.state, due_at = r.due_at, attempt_count = r.attempt_count, interruptions = r.interruptions,
        lane = NULL, lease = NULL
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
        unsent_reason = r.unsent_reason, next_attempt_at = r.next_attempt_at, finished_at = r.finished_at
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


INSERT_ATTEMPTS = Statement(
    """
    INSERT INTO webhooks_attempt (delivery_id, sequence, number, url, response_status, response_body,
                                  fault, error, duration_ms, created_at)
    SELECT r.delivery_id, r.sequence, r.number, r.url, r.response_status, r.response_body,
           r.fault, r.error, r.duration_ms, r.created_at FROM rows
    """,
    NewAttempt,
)


class EndpointNews(Struct):
    endpoint_id: int
    failures: int = 0
    # With -1, the count stays as it is.
    times_enabled: int = -1


UPDATE_ENDPOINT_HEALTH = Statement(
    """
    INSERT INTO webhooks_endpointhealth AS known (endpoint_id, failures, times_enabled, last_delivery_at)
    SELECT r.endpoint_id, r.failures, r.times_enabled, :now FROM rows
    ON CONFLICT (endpoint_id) DO UPDATE SET last_delivery_at = excluded.last_delivery_at,
        failures = CASE WHEN excluded.times_enabled < 0 THEN known.failures ELSE excluded.failures END,
        times_enabled = greatest(known.times_enabled, excluded.times_enabled)
    """,
    EndpointNews,
)


class QueueNews(Struct):
    queue_id: int
    answers: int = 0
    timeouts: int = 0
    answer_ms: int = 0


# Each timeout shrinks the window, and each answer makes room for two more requests.
UPDATE_QUEUE_HEALTH = Statement(
    """
    UPDATE webhooks_queuehealth
    SET current_window = (
            SELECT greatest(base_window,
                            least(max_concurrency, current_window / (1 + r.timeouts) + 2 * r.answers))
            FROM webhooks_queue WHERE id = ANY(ARRAY[r.queue_id])
        ),
        rank = CASE WHEN r.answers > 0 THEN 0 ELSE 2 END,
        latency_ms = CASE WHEN r.answers > 0 THEN r.answer_ms / r.answers ELSE latency_ms END,
        answered_at = CASE WHEN r.answers > 0 THEN :now ELSE answered_at END
    FROM rows WHERE webhooks_queuehealth.queue_id = ANY(ARRAY[r.queue_id])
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
