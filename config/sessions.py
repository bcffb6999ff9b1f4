"""Django leaves expired sessions in their table. A host project sees to its own."""

from django.contrib.sessions.models import Session
from django.utils import timezone

from webhooks.engine.chores import chore
from webhooks.engine.walking import BATCH, resting


def prune_sessions() -> bool:
    expired = Session.objects.filter(expire_date__lt=timezone.now())
    keys = list(expired.values_list("pk", flat=True)[:BATCH])
    return bool(keys and expired.filter(pk__in=keys).delete()[0])


chore("prune sessions")(resting(prune_sessions))
