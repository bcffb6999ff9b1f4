"""Finds the rows that are older than WEBHOOK_RETENTION_DAYS, without an index on their age.

Ids rise with time, so a scan along the primary key meets the old rows first and stops where they end. Its
place is kept in the database. Old rows that must stay are passed once, and looked at again in the next lap.
"""

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django.db.models import DateTimeField, Model, QuerySet, Value

from webhooks.conf import conf
from webhooks.db import clock
from webhooks.db.transactions import engine_transaction
from webhooks.models import Bookmark

BATCH = 500
LAP = timedelta(hours=1)
RESTING_SWEEPS = 12
# A row from further in the future was written by a wrong clock, and must not hold up the scan.
CLOCK_ERROR = timedelta(days=1)

# Takes rising ids and the cutoff, and deletes those that may go. It may leave the later ones for its next
# call, by returning the last id that it dealt with.
Pruner = Callable[[list[int], datetime], int | None]


def cutoff() -> datetime | None:
    days = conf().retention_days
    return clock.now() - timedelta(days=days) if days else None


def delete_a_batch(rows: QuerySet[Any]) -> bool:
    """Returns whether there may be more."""
    keys = list(rows.values_list("pk", flat=True)[:BATCH])
    return bool(keys and rows.filter(pk__in=keys).delete()[0])


def resting(batch: Callable[[], bool]) -> Callable[[], bool]:
    """Once `batch` has found nothing at a sweep, the next few sweeps cost no query."""
    rest_until, was_busy = 0.0, False

    def run() -> bool:
        nonlocal rest_until, was_busy
        if time.monotonic() < rest_until:
            return False
        is_busy = batch()
        if not (is_busy or was_busy):
            rest_until = time.monotonic() + RESTING_SWEEPS * conf().sweep_interval
        was_busy = is_busy
        return is_busy

    return run


class AgeScan:
    """A chore. `born` is the model's field that rises with its id; without one,
    `prune` is shown every row."""

    def __init__(self, model: type[Model], prune: Pruner, *, born: str | None = "created_at") -> None:
        self.name = f"prune {model._meta.label_lower}"
        self._rows = model._base_manager.order_by("pk").values_list(
            "pk", born or Value(None, DateTimeField())
        )
        self._prune = prune
        self._run = resting(self.step)

    def __call__(self) -> bool:
        return self._run()

    def step(self) -> bool:
        """Deals with one batch, and returns whether there may be more."""
        before = cutoff()
        if before is None:
            return False
        now = clock.now()
        with engine_transaction(durable=False):
            place = Bookmark.objects.select_for_update(skip_locked=True).filter(name=self.name).first()
            if place is None:
                # Another worker is scanning, or none has yet.
                if not Bookmark.objects.get_or_create(name=self.name)[1]:
                    return False
                place = Bookmark(name=self.name)
            ahead = list(self._rows.filter(pk__gt=place.position)[:BATCH])
            old = [pk for pk, born in ahead if not (born and before <= born <= now + CLOCK_ERROR)]
            if old:
                place.position = self._prune(old, before) or old[-1]
            # Under steady traffic a few rows come of age between any two batches.
            has_more = bool(old) and place.position in (ahead[-1][0], *old[:-1])
            if not has_more and place.position and abs(now - place.lap_began_at) > LAP:
                place.position, place.lap_began_at, has_more = 0, now, True
            if old or has_more:
                place.save()
            return has_more
