"""The counters behind the dashboard and the metrics, for each minute and for all time.

Their names are each `Outcome`; `duration_ms`, the sum of the requests' durations; and `within_<bound>`, the
requests whose duration fell in the bucket that ends at that many milliseconds.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from webhooks.db.times import aware
from webhooks.engine import sql
from webhooks.engine.verdicts import Result
from webhooks.models import Tally

DURATION = "duration_ms"
BUCKET_BOUNDS = (10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, math.inf)
BUCKETS = tuple(f"within_{bound}" for bound in BUCKET_BOUNDS)


def minute_of(moment: datetime) -> int:
    return int(aware(moment).timestamp() // 60)


def count(results: Sequence[Result], now: datetime) -> list[sql.Count]:
    """In one order, so that two workers cannot deadlock."""
    counts: Counter[tuple[str, str]] = Counter()
    for result in results:
        profile, outcome = result.delivery.target.profile, result.verdict.outcome
        counts[profile, outcome] += 1
        if result.was_a_request:
            counts[profile, DURATION] += result.reply.duration_ms
            counts[profile, BUCKETS[bisect_left(BUCKET_BOUNDS, result.reply.duration_ms)]] += 1
    return [
        sql.Count(minute, profile, name, amount)
        for minute in (Tally.ALL_TIME, minute_of(now))
        for (profile, name), amount in sorted(counts.items())
    ]
