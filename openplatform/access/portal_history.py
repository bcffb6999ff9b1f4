"""What was done in the portal. Its messages name no value, so they hold nothing to erase."""

from datetime import datetime

from openplatform.models import PortalChange
from webhooks.db import clock

MOST_SHOWN = 500


def note(app_id: int, message: str, **about: int) -> None:
    PortalChange.objects.create(app_id=app_id, message=message, created_at=clock.now(), **about)


def of(**about: int) -> list[tuple[datetime, str, str]]:
    changes = PortalChange.objects.filter(**about).order_by("-pk")[:MOST_SHOWN]
    return [(change.created_at, "The portal", change.message) for change in changes]
