"""In a host project with `USE_TZ = False`, the ORM takes and gives local times without a zone."""

from datetime import datetime

from django.conf import settings
from django.utils import timezone


def aware(moment: datetime) -> datetime:
    """A time that came from the ORM, with its zone."""
    return moment if moment.tzinfo else timezone.make_aware(moment, timezone.get_default_timezone())


def for_orm(moment: datetime) -> datetime:
    """A time as the ORM would give it, so that the two can be compared."""
    moment = aware(moment)
    return moment if settings.USE_TZ else timezone.make_naive(moment, timezone.get_default_timezone())
