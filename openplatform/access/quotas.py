"""Counts an app's calls. The counts live in the database alone, so every process sees the same ones."""

from datetime import UTC, datetime
from typing import NamedTuple

from webhooks.db.statements import Statement

DAY = 86_400


class Quota(NamedTuple):
    """0 is unlimited."""

    qps: int
    daily: int
    monthly: int


class Use(NamedTuple):
    dimension: str
    used: int
    cap: int
    # Unix time.
    ends_at: float

    @property
    def is_over(self) -> bool:
        return self.used > self.cap


def _advance(dimension: str) -> str:
    """A call that read the clock just before its period ended counts toward the next, and resets nothing."""
    period, used = f"{dimension}_period", f"{dimension}_used"
    current = f"counts.{period} - excluded.{period} IN (0, 1)"
    return f"""
        {used} = CASE WHEN {current} THEN counts.{used} + 1 ELSE 1 END,
        {period} = CASE WHEN {current} THEN counts.{period} ELSE excluded.{period} END"""


_COUNT = Statement(f"""
    INSERT INTO openplatform_usage AS counts
        (app_id, qps_period, qps_used, daily_period, daily_used, monthly_period, monthly_used)
    VALUES (:app_id, :second, 1, :day, 1, :month, 1)
    ON CONFLICT (app_id) DO UPDATE SET {", ".join(map(_advance, Quota._fields))}
    RETURNING qps_period, qps_used, daily_period, daily_used, monthly_period, monthly_used
""")


def count_call(app_id: int, quota: Quota, now: float) -> list[Use]:
    """Returns the use of each cap that is set, with this call."""
    today = datetime.fromtimestamp(now, UTC)
    [(second, in_second, day, in_day, month, in_month)] = _COUNT(
        app_id=app_id, second=int(now), day=int(now // DAY), month=(today.year - 1970) * 12 + today.month - 1
    )
    years, months = divmod(month + 1, 12)
    uses = [
        Use("qps", in_second, quota.qps, second + 1),
        Use("daily", in_day, quota.daily, (day + 1) * DAY),
        Use(
            "monthly", in_month, quota.monthly, datetime(1970 + years, months + 1, 1, tzinfo=UTC).timestamp()
        ),
    ]
    return [use for use in uses if use.cap]
