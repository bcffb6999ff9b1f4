"""The claim's own statements. Each reads a page or looks rows up by key, so none grows with the backlog."""

from msgspec import Struct

from webhooks.db.statements import Statement
from webhooks.engine.sql import ENTRY_COLUMNS, FIRST_OF_KEY, Key, OrderKey
from webhooks.engine.turns import END

NOT_PAUSED = "NOT EXISTS (SELECT 1 FROM webhooks_pause)"


class TierPage(Struct):
    tier: int
    since: float
    most: int


# Its columns are the first fields of `QueueState`.
LOCK_DUE_QUEUES = Statement(
    f"""
    SELECT q.id, t.tier, t.due_at, q.tenant_id, q.closed_at IS NOT NULL OR q.pulled, q.shared_origin <> '',
           CASE WHEN q.ordered THEN 2 WHEN q.first_attempts_in_order THEN 1 ELSE 0 END,
           q.max_concurrency, q.rate_limit, q.base_window, h.current_window, h.rank, h.latency_ms, h.timeouts,
           h.answered_at, h.timed_out_at, h.next_start_at, h.held_until, h.held_url, h.leases_from
    FROM webhooks_turn AS t CROSS JOIN webhooks_queuehealth AS h CROSS JOIN webhooks_queue AS q
    WHERE t.tier = r.tier AND t.due_at >= r.since AND t.due_at <= :now AND {NOT_PAUSED}
      AND h.queue_id = ANY(ARRAY[t.queue_id]) AND q.id = ANY(ARRAY[t.queue_id])
    ORDER BY t.due_at LIMIT r.most FOR NO KEY UPDATE OF h SKIP LOCKED
    """,
    TierPage,
)

FIRST_TURNS = Statement(
    f"""
    SELECT tier, due_at, {NOT_PAUSED} FROM webhooks_turn WHERE tier = r.tier AND due_at >= r.since
    ORDER BY tier, due_at LIMIT 1
    """,
    TierPage,
    replan=True,
)

TAKE_TURNS = Statement(
    "DELETE FROM webhooks_turn USING rows WHERE queue_id = ANY(ARRAY[r.id]) RETURNING queue_id, position", Key
)


class NextTurn(Struct):
    queue_id: int
    position: int
    tier: int
    due_at: float
    awaits_results: bool = False
    awaited_event: int | None = None


LEAVE_TURNS = Statement(
    """
    INSERT INTO webhooks_turn (queue_id, position, tier, due_at, awaits_results, awaited_event)
    SELECT r.queue_id, r.position, r.tier, r.due_at, r.awaits_results, r.awaited_event FROM rows
    ON CONFLICT DO NOTHING
    """,
    NextTurn,
)


class Since(Struct):
    queue_id: int
    since: float


# The limit only keeps the planner to one look-up for each queue.
IN_FLIGHT = Statement(
    """
    SELECT queue_id, due_at, endpoint_id, order_key, attempt_count FROM webhooks_queueentry
    WHERE state = 'leased' AND queue_id = r.queue_id AND due_at >= r.since
    ORDER BY due_at LIMIT 1000000
    """,
    Since,
)

LANES_OF_WIDE_EVENTS = Statement("""
    SELECT event_id, lease, lane FROM webhooks_queueentry
    WHERE state = 'leased' AND is_wide AND due_at >= :now AND lane IS NOT NULL ORDER BY due_at
""")


class Page(Struct):
    queue_id: int
    first_position: int
    end_position: int
    page_size: int
    keeps_order: bool
    skips_full_events: bool


# A turn that has come since the queue's were taken may be for an entry before the page. So that nothing
# overtakes that entry, an ordered queue's page ends at the turn's position.
READY_ENTRIES = Statement(
    f"""
    SELECT {ENTRY_COLUMNS} FROM webhooks_queueentry
    WHERE state = 'ready' AND queue_id = r.queue_id AND position >= r.first_position
      AND position < least(r.end_position, CASE WHEN r.keeps_order THEN (
          SELECT coalesce(min(t.position), {END}) FROM webhooks_turn AS t WHERE t.queue_id = r.queue_id
      ) ELSE {END} END)
      AND NOT (r.skips_full_events AND event_id = ANY(:full_events))
    ORDER BY position LIMIT r.page_size
    """,
    Page,
)

FIRST_POSITIONS = Statement(
    f"SELECT same.endpoint_id, same.order_key, same.position {FIRST_OF_KEY}", OrderKey
)

# The limit is for a broadcast, which goes by rising endpoints.
AWAITED_BY_A_HEALTHY_QUEUE = Statement(
    """
    SELECT d.event_id FROM (
        SELECT id, event_id FROM webhooks_delivery WHERE event_id = r.id ORDER BY endpoint_id DESC LIMIT 1000
    ) AS d CROSS JOIN webhooks_queueentry AS e CROSS JOIN webhooks_queuehealth AS h
    WHERE e.delivery_id = ANY(ARRAY[d.id]) AND h.queue_id = ANY(ARRAY[e.queue_id])
      AND e.state || '' = 'ready' AND h.rank = 0 AND NOT d.id = ANY(:taken)
      AND NOT (SELECT pulled FROM webhooks_queue WHERE id = ANY(ARRAY[e.queue_id]))
    LIMIT 1
    """,
    Key,
)


class Bookmarks(Struct):
    queue_id: int
    next_start_at: float
    leases_from: float


SAVE_BOOKMARKS = Statement(
    """
    UPDATE webhooks_queuehealth SET next_start_at = r.next_start_at, leases_from = r.leases_from
    FROM rows WHERE webhooks_queuehealth.queue_id = ANY(ARRAY[r.queue_id])
    """,
    Bookmarks,
)
