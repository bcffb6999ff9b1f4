"""What a queue's own settings and its receiver's answers allow. Each rule is a pure function."""

import math
from typing import NamedTuple

from webhooks.conf import conf
from webhooks.engine import tuning
from webhooks.engine.claim.queues import HEALTHY, TIMING_OUT, UNPROVEN, QueueState


class Window(NamedTuple):
    size: int
    # When it grows without a result.
    grows_at: float = math.inf


def apply(queue: QueueState, now: float, *, others_are_untried: bool) -> None:
    """Sets the queue's limits for this claim."""
    closed_until = max(retry_after_ends(queue), pause_ends(queue))
    if closed_until > now:
        window = Window(0, closed_until)
    else:
        window = window_of(queue, now, others_are_untried=others_are_untried)
    queue.limit, queue.reopens_at = min(window.size, queue.max_concurrency), window.grows_at
    queue.manual_limit = max(queue.limit, min(queue.base_window, queue.max_concurrency))


def window_of(queue: QueueState, now: float, *, others_are_untried: bool = False) -> Window:
    """How many requests it may have in flight, by how its receiver has been answering."""
    if queue.rank == TIMING_OUT:
        # In a shared queue, the URL that hangs may be one of many.
        return Window(queue.base_window if queue.is_shared else 1)
    size = 1 if queue.rank == UNPROVEN and others_are_untried else queue.current_window
    unanswered = [start for start in queue.starts if start > queue.answered_at]
    first, last = min(unanswered, default=now), max(unanswered, default=now)
    if is_stalled(queue, now):
        size = min(size, queue.base_window)
    probe_at = last + max(tuning.STALL_PROBE, last - first)
    if now >= probe_at and not others_are_untried:
        return Window(max(size, len(queue.starts) + 1), now + probe_at - first)
    return Window(size, probe_at if probe_at > now else math.inf)


def is_stalled(queue: QueueState, now: float) -> bool:
    stalled_before = now - max(tuning.STALL, 2 * queue.latency_ms / 1000)
    return any(queue.answered_at < start < stalled_before for start in queue.starts)


def retry_after_ends(queue: QueueState) -> float:
    """In a shared queue, one URL's Retry-After holds only that URL, which the worker sees to."""
    return 0 if queue.is_shared and queue.held_url else queue.held_until


def pause_ends(queue: QueueState) -> float:
    """A receiver that keeps timing out is tried less and less often."""
    steps = min(queue.timeouts - tuning.TIMEOUTS_WITHOUT_PAUSE, tuning.LONGEST_PAUSE_IN_TIMEOUTS)
    return 0 if steps <= 0 or queue.is_shared else queue.timed_out_at + steps * conf().timeout


def is_paced_beyond(queue: QueueState, moment: float) -> bool:
    return bool(queue.rate_limit) and queue.next_start_at > moment


def take_start_time(queue: QueueState, now: float) -> float | None:
    if not queue.rate_limit:
        return None
    start_at = max(queue.next_start_at, now + tuning.PACING_LEAD)
    queue.next_start_at = start_at + (1 + tuning.PACING_SLACK) / queue.rate_limit
    return start_at


def expected_seconds(queue: QueueState, now: float) -> float:
    """How long a request may hold up those that are chained behind it."""
    if queue.rate_limit or queue.rank == TIMING_OUT or is_stalled(queue, now):
        return math.inf
    return queue.latency_ms / 1000 if queue.rank == HEALTHY else tuning.UNPROVEN_LATENCY
