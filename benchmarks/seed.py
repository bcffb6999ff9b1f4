"""Fill a Procfile stack's database with weeks of history and a backlog of retries, in SQL for speed."""

from benchmarks.payloads import SMALL
from tests.harness.api import data_of
from tests.harness.stack import Procfile

SUBSCRIPTIONS_EACH = 5
# Of each app's subscriptions, this many have been failing for the last twelve hours.
FAILING_EACH = 2
EVENT_TYPES = [f"{noun}.{verb}" for noun in ("order", "invoice") for verb in ("created", "paid", "canceled")]

TARGETS = """
CREATE TEMPORARY TABLE target AS
SELECT id, queue_id, tenant_id, profile, masked_url AS url,
       dense_rank() OVER (ORDER BY tenant_id) AS app,
       row_number() OVER (PARTITION BY tenant_id ORDER BY id) AS slot
FROM webhooks_endpoint WHERE id = ANY(%(endpoints)s)
"""

# Cubing gives the first app a fifth of the traffic. Nothing is old enough for the default retention to prune.
PLANNED_EVENTS = """
CREATE TEMPORARY TABLE planned_event AS
SELECT nextval(pg_get_serial_sequence('webhooks_event', 'id')) AS id,
       gen_random_uuid() AS uuid,
       1 + floor(%(apps)s * random() ^ 3)::bigint AS app,
       (%(types)s::text[])[1 + floor(cardinality(%(types)s::text[]) * random() ^ 2)] AS type,
       n > %(old_events)s AS recent,
       CASE WHEN n > %(old_events)s
            THEN now() - interval '5 minutes' - interval '12 hours' * (%(events)s - n) / %(recent_events)s
            ELSE now() - interval '13 hours' - interval '27 days' * (%(old_events)s - n) / %(old_events)s
       END AS created_at
FROM generate_series(1, %(events)s::integer) n
"""

EVENTS = """
INSERT INTO webhooks_event (id, uuid, type, audience, body, created_at)
SELECT event.id, uuid, type, 'app:' || tenant_id,
       convert_to(concat(
           '{"type":"', type, '","eventId":"', uuid, '","clientId":"', (%(client_ids)s::text[])[app],
           '","occurredAt":"', to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'),
           '","data":', %(data)s::text, '}'
       ), 'UTF8'),
       created_at
FROM planned_event event JOIN target USING (app) WHERE slot = 1 ORDER BY event.id
"""

# Of the finished, 2% failed for good and 4% succeeded on their second try.
DELIVERIES = """
INSERT INTO webhooks_delivery (
    event_id, endpoint_id, profile, tenant_id, event_type, state, trouble, attempt_count,
    next_attempt_at, finished_at, created_at
)
SELECT event_id, endpoint_id, profile, tenant_id, type,
       CASE WHEN waits THEN 'retrying' WHEN luck < 0.02 THEN 'failed' ELSE 'succeeded' END,
       CASE WHEN waits THEN 'retrying' WHEN luck < 0.02 THEN 'failed' END,
       CASE WHEN waits OR luck BETWEEN 0.02 AND 0.06 THEN 2 ELSE 1 END,
       CASE WHEN waits THEN now() + interval '3 hours' + interval '9 hours' * luck END,
       CASE WHEN NOT waits THEN created_at + interval '1 minute' * (luck BETWEEN 0.02 AND 0.06)::integer END,
       created_at
FROM (
    SELECT event.id AS event_id, target.id AS endpoint_id, profile, tenant_id, type, created_at,
           recent AND slot <= %(failing)s AS waits, random() AS luck
    FROM planned_event event JOIN target USING (app) ORDER BY event.id, slot
) planned
"""

ATTEMPTS = """
INSERT INTO webhooks_attempt (
    delivery_id, sequence, number, url, response_status, response_body, fault, error, duration_ms, created_at
)
SELECT delivery.id, number, number, url, status, CASE WHEN status = 200 THEN 'ok' ELSE 'no' END, '',
       CASE WHEN status = 200 THEN '' ELSE 'HTTP ' || status END,
       10 + 900 * random() ^ 8, created_at + interval '1 minute' * (number - 1)
FROM webhooks_delivery delivery
JOIN target ON target.id = endpoint_id
JOIN (VALUES (1), (2)) tries (number) ON number <= attempt_count,
LATERAL (
    SELECT CASE WHEN state = 'failed' THEN 404
                WHEN state = 'succeeded' AND number = attempt_count THEN 200
                ELSE 503 END AS status
) reply
"""

QUEUE_ENTRIES = """
INSERT INTO webhooks_queueentry (
    delivery_id, queue_id, endpoint_id, event_id, position, due_at, size, attempt_count, interruptions,
    is_test, state
)
SELECT delivery.id, queue_id, endpoint_id, event_id, delivery.id, extract(epoch FROM next_attempt_at),
       length(body), attempt_count, 0, false, 'waiting'
FROM webhooks_delivery delivery
JOIN target ON target.id = endpoint_id
JOIN webhooks_event event ON event.id = event_id
WHERE state = 'retrying'
"""


def seed(
    stack: Procfile, url: str, *, apps: int = 100, finished: int = 1_000_000, waiting: int = 100_000
) -> list[str]:
    """Return the new apps' client ids, busiest first. They subscribe under `url`; no retry is due for 3 h."""
    for event_type in EVENT_TYPES:
        stack.api.define_event_type(event_type)
    client_ids = [f"seeded-{number}" for number in range(apps)]
    endpoints = []
    for client_id in client_ids:
        data_of(stack.api.post("/api/apps", {"name": f"App {client_id}", "clientId": client_id}))
        for slot in range(SUBSCRIPTIONS_EACH):
            fields = {"clientId": client_id, "name": f"Hook {slot}", "url": f"{url}/{client_id}/{slot}"}
            endpoints.append(data_of(stack.api.post("/api/app-webhooks", fields))["id"])

    events = (finished + waiting) // SUBSCRIPTIONS_EACH
    recent_events = waiting // FAILING_EACH
    if recent_events > events:
        raise ValueError(f"{waiting} waiting deliveries need more than {finished} finished ones beside them")
    values = {
        "endpoints": endpoints,
        "client_ids": client_ids,
        "apps": apps,
        "types": EVENT_TYPES,
        "events": events,
        "recent_events": recent_events,
        "old_events": events - recent_events,
        "failing": FAILING_EACH,
        "data": bytes(SMALL[0].data).decode(),
    }
    with stack.postgres.connect(stack.database) as connection:
        connection.execute("SET work_mem = '256MB'; SELECT setseed(0)")
        with connection.transaction():
            for statement in (TARGETS, PLANNED_EVENTS, EVENTS, DELIVERIES, ATTEMPTS, QUEUE_ENTRIES):
                connection.execute(statement, values)
        # Weeks of history would have been vacuumed and flushed long before any measurement.
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")
    return client_ids
