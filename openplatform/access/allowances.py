"""How often something may happen for an app, across all processes."""

from django.db import transaction

from openplatform.models import AlarmLimit


def take(app_id: int, name: str, *, now: float, until: float, most: int, count: int = 1) -> bool:
    """These count until `until`, and `most` may count at once. False, and nothing taken, beyond that."""
    with transaction.atomic(savepoint=False):
        limit, _ = AlarmLimit.objects.select_for_update().get_or_create(app_id=app_id, name=name)
        limit.expiries = [expiry for expiry in limit.expiries if expiry > now] + [until] * count
        if len(limit.expiries) > most:
            return False
        limit.silent_until = min(limit.expiries) if len(limit.expiries) == most else 0
        limit.save()
    return True
