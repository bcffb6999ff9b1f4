"""When a queue that a claim has visited is to be looked at again."""

from webhooks.conf import conf
from webhooks.engine import tuning
from webhooks.engine.claim import limits
from webhooks.engine.claim.capacity import Capacity
from webhooks.engine.claim.choosing import BACKLOGGED
from webhooks.engine.claim.queues import HEALTHY, TIMING_OUT, UNPROVEN, QueueState
from webhooks.engine.claim.reading import NextTurn
from webhooks.engine.turns import END


def next_turn(queue: QueueState, capacity: Capacity, now: float) -> NextTurn | None:
    """None where nothing is ready. A turn that awaits something has a time too, in case that is lost."""
    position = min(queue.left_from, queue.unread_from)
    if position >= END or queue.is_closed:
        return None
    is_manual = position < 0
    tier = UNPROVEN if is_manual and queue.rank == TIMING_OUT else queue.rank
    turn = NextTurn(queue.id, position, BACKLOGGED if tier == HEALTHY else tier, now)

    if queue.in_flight >= (queue.manual_limit if is_manual else queue.limit):
        turn.awaits_results = True
        turn.due_at = queue.reopens_at if not queue.limit else min(queue.reopens_at, now + conf().lease)
    elif limits.is_paced_beyond(queue, now + tuning.PACING_REFILL):
        turn.due_at = queue.next_start_at - tuning.PACING_REFILL
    elif queue.picked and (queue.lacks_room or queue.unread_from < END):
        # To the back of the line, where another worker may find it.
        pass
    elif queue.lacks_room:
        _wait_for_room(turn, queue, capacity, now)
    elif queue.awaited_event:
        shortest, longest = tuning.SLOT_WAITS
        turn.due_at = now + min(max(3 * (now - queue.awaited_event.due_at), shortest), longest)
        turn.awaits_results, turn.awaited_event = True, queue.awaited_event.event_id
        # The healthy are the first that a free slot brings forward.
        turn.tier = tier
    elif queue.awaits_key and not (queue.has_held and queue.unread_from < END):
        turn.awaits_results, turn.due_at = True, now + tuning.STALL_PROBE
    return turn


def _wait_for_room(turn: NextTurn, queue: QueueState, capacity: Capacity, now: float) -> None:
    is_round_full = capacity.requests <= 0 or (capacity.is_pacing(queue) and turn.position >= 0)
    if capacity.app_is_full(queue):
        wait = min(max(capacity.age_of_app(queue.tenant_id), tuning.PASS_ON), conf().timeout)
        turn.awaits_results, turn.due_at = True, now + wait
    elif is_round_full and queue.tier in (turn.tier, queue.rank):
        # The round was full before it was served, so it keeps its place.
        turn.tier, turn.due_at = queue.tier, queue.due_at
    elif capacity.for_rank(queue.rank) > 0 or turn.position < 0:
        turn.awaits_results, turn.due_at = True, now + tuning.NO_ROOM_PAUSE
