"""Django leaves expired sessions in their table. A host project sees to its own."""

from django.contrib.sessions.models import Session
from django.utils import timezone

from webhooks.engine.maintenance.age_scan import BATCH, resting


@resting
def prune_sessions() -> bool:
    expired = Session.objects.filter(expire_date__lt=timezone.now())
    keys = list(expired.values_list("pk", flat=True)[:BATCH])
    return bool(keys and expired.filter(pk__in=keys).delete()[0])
