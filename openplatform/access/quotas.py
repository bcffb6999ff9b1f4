"""Counts an app's calls. The counts live in the database alone, so every process sees the same ones."""

from datetime import UTC, datetime
from typing import NamedTuple

from django.db.models import F

from openplatform import lookups
from openplatform.models import App, Usage
from webhooks import validation
from webhooks.db import clock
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
    period: int
    # Unix time.
    ends_at: float

    @property
    def is_spent(self) -> bool:
        return 0 < self.cap <= self.used


def _used(dimension: str) -> str:
    """A call that read the clock just before its period ended counts toward the next, and resets nothing."""
    return f"CASE WHEN {_is_current(dimension)} THEN counts.{dimension}_used ELSE 0 END"


def _period(dimension: str) -> str:
    return f"CASE WHEN {_is_current(dimension)} THEN counts.{dimension}_period ELSE :{dimension}_period END"


def _is_current(dimension: str) -> str:
    return f"counts.{dimension}_period - :{dimension}_period IN (0, 1)"


_DIMENSIONS = Quota._fields
_COLUMNS = ", ".join(f"{name}_period, {name}_used" for name in _DIMENSIONS)
_ADVANCE = ", ".join(
    f"{name}_period = {_period(name)}, {name}_used = {_used(name)} + 1" for name in _DIMENSIONS
)

# Gives no row, and counts nothing, where a cap is spent.
_COUNT = Statement(f"""
    INSERT INTO openplatform_usage AS counts (app_id, {_COLUMNS})
    VALUES (:app_id, :qps_period, 1, :daily_period, 1, :monthly_period, 1)
    ON CONFLICT (app_id) DO UPDATE SET {_ADVANCE}
    WHERE {" AND ".join(f"(:{name} = 0 OR {_used(name)} < :{name})" for name in _DIMENSIONS)}
    RETURNING {_COLUMNS}
""")
_READ = Statement(f"""
    SELECT {", ".join(f"{_period(name)}, {_used(name)}" for name in _DIMENSIONS)}
    FROM openplatform_usage AS counts WHERE app_id = :app_id
""")


def count_call(app_id: int, quota: Quota, now: float, *, essential: bool) -> tuple[list[Use], list[Use]]:
    """Returns the use in each period, and those that refuse the call, which is then not counted."""
    call = _call(app_id, now)
    caps = Quota(0, 0, 0) if essential else quota
    while not (counted := _COUNT(**call, **caps._asdict())):
        uses = [use for row in _READ(**call) for use in _uses(quota, *row)]
        # None is spent if another call has begun a new period in between.
        if spent := [use for use in uses if use.is_spent]:
            return uses, spent
    return _uses(quota, *counted[0]), []


def usage_of(app: App | str | int) -> dict[str, dict[str, int]]:
    """The calls of this day and this month, as `used` and `limit`."""
    row = validation.apply(lookups.app, app, "app")
    [counts] = _READ(**_call(row.pk, clock.unix_time())) or [(0,) * 6]
    _, *uses = _uses(Quota(**row.quota), *counts)
    return {use.dimension: {"used": use.used, "limit": use.cap} for use in uses}


def _call(app_id: int, now: float) -> dict[str, int]:
    today = datetime.fromtimestamp(now, UTC)
    return {
        "app_id": app_id,
        "qps_period": int(now),
        "daily_period": int(now // DAY),
        "monthly_period": (today.year - 1970) * 12 + today.month - 1,
    }


def give_back(app_id: int, uses: list[Use]) -> None:
    """Undoes the count that returned these, in each period that hasn't ended."""
    for use in uses:
        current = Usage.objects.filter(app_id=app_id, **{f"{use.dimension}_period": use.period})
        current.update(**{f"{use.dimension}_used": F(f"{use.dimension}_used") - 1})


def _uses(quota: Quota, *counts: int) -> list[Use]:
    second, in_second, day, in_day, month, in_month = counts
    years, months = divmod(month + 1, 12)
    month_ends_at = datetime(1970 + years, months + 1, 1, tzinfo=UTC).timestamp()
    return [
        Use("qps", in_second, quota.qps, second, second + 1),
        Use("daily", in_day, quota.daily, day, (day + 1) * DAY),
        Use("monthly", in_month, quota.monthly, month, month_ends_at),
    ]
