"""Django leaves expired sessions in their table. A host project sees to its own."""

from django.contrib.sessions.models import Session
from django.utils import timezone

from webhooks.engine.maintenance.age_scan import delete_a_batch, resting


@resting
def prune_sessions() -> bool:
    return delete_a_batch(Session.objects.filter(expire_date__lt=timezone.now()))
