"""Reads the times that users send: any form of ISO 8601 that has a date, a time and a zone."""

import re
from datetime import UTC, date, datetime, time, timedelta

from webhooks.db.times import for_orm

# `datetime.fromisoformat` refuses days of the year, 24:00 and leap seconds, and takes 10:30.5 for 10:30:00.5.
_TIME = re.compile(
    r"""(?P<day>[\dW-]{7,10}) [T\ ]
    (?P<hours>[01]\d|2[0-4]) (?: :?(?P<minutes>[0-5]\d) (?: :?(?P<seconds>[0-5]\d|60) )? )?
    (?: [.,](?P<fraction>\d{1,30}) )?
    \ ? (?P<zone>Z | [+-]\d\d (?: :?[0-5]\d )? )""",
    re.VERBOSE | re.ASCII,
)
_DAY_OF_YEAR = re.compile(r"(\d{4})-?(\d{3})")


def read_time(given: object) -> datetime:
    """In UTC. Raises ValueError with the cause."""
    text = given.strip().upper().replace("\N{MINUS SIGN}", "-") if isinstance(given, str) else ""
    parts = _TIME.fullmatch(text)
    if not parts:
        raise ValueError("needs a date, a time and a zone in ISO 8601, as in 2030-01-31T09:00:00Z")
    amounts = {unit: float(parts[unit]) for unit in ("hours", "minutes", "seconds") if parts[unit]}
    amounts[next(reversed(amounts))] += float(f"0.{parts['fraction'] or 0}")
    since_midnight = timedelta(**amounts)
    if parts["hours"] == "24" and since_midnight > timedelta(days=1):
        raise ValueError("a day ends at 24:00")
    try:
        midnight = datetime.combine(_day(parts["day"]), time.fromisoformat(f"00{parts['zone']}"))
        moment = (midnight + since_midnight).astimezone(UTC)
        # A host project may keep local times, which run out sooner or later than UTC does.
        for_orm(moment)
    except OverflowError:
        raise ValueError("is out of range") from None
    except ValueError:
        raise ValueError("there is no such day or zone") from None
    return moment


def _day(text: str) -> date:
    numbered = _DAY_OF_YEAR.fullmatch(text)
    if not numbered:
        return date.fromisoformat(text)
    year, number = map(int, numbered.groups())
    day = date(year, 1, 1) + timedelta(days=number - 1)
    if day.year != year:
        raise ValueError
    return day
