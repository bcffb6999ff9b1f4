"""Tells an app's owner of each final failure.

The notice is stored with the failure itself. Chores send its signal and its mail afterwards, so that
neither slows a delivery, and a crash loses neither.
"""

from collections.abc import Sequence

from django.db.models import QuerySet

from openplatform.events import audiences
from openplatform.models import Notice
from openplatform.notices import mail
from openplatform.signals import delivery_failed
from webhooks.access import Caller
from webhooks.broker.waking import wake_on_commit
from webhooks.conf import conf
from webhooks.db import clock
from webhooks.db.statements import Statement
from webhooks.engine.profiles import FinalFailure

SIGNALS = "notice signals"
SIGNAL_BATCH = 100

_TAKE_SIGNALS = Statement(
    """
    UPDATE openplatform_notice SET signal_due_at = :until WHERE id = ANY(:ids) AND signal_due_at <= :now
    RETURNING id
    """,
    replan=True,
)


def store(failures: Sequence[FinalFailure]) -> None:
    has_listeners, by_mail = delivery_failed.has_listeners(Notice), mail.is_configured()
    now = clock.now()
    Notice.objects.bulk_create(
        Notice(
            app_id=failure.delivery.target.tenant_id,
            subscription_id=failure.delivery.target.id,
            delivery_id=failure.delivery.entry.delivery_id,
            event_id=failure.delivery.entry.event_id,
            detail=failure.error,
            auto_disabled=failure.disabled_endpoint,
            audience=failure.delivery.message.audience,
            signal_due_at=0 if has_listeners else None,
            mail_pending=by_mail,
            in_digest=False,
            created_at=now,
        )
        for failure in failures
    )
    if has_listeners:
        wake_on_commit(SIGNALS)


def visible_to(caller: Caller) -> QuerySet[Notice]:
    notices = caller.own(Notice.objects.all(), "app_id")
    if caller.tenant_id is None:
        return notices.filter(app__deleted_at=None)
    return notices.exclude(audience__in=audiences.withdrawn(caller.tenant_id))


def send_signals() -> bool:
    """Takes a batch under a lease, so that no transaction is open while the receivers run."""
    now, lease = clock.unix_time(), conf().lease
    due = Notice.objects.filter(signal_due_at__isnull=False, signal_due_at__lte=now).order_by("pk")
    ids = list(due.values_list("pk", flat=True)[:SIGNAL_BATCH])
    if not ids:
        return False
    taken = Notice.objects.filter(pk__in=[pk for (pk,) in _TAKE_SIGNALS(ids=ids, now=now, until=now + lease)])
    sent = []
    for notice in taken.select_related("app").order_by("pk"):
        # A receiver that raises is logged by Django, and keeps the notice from no other.
        delivery_failed.send_robust(Notice, notice=notice)
        sent.append(notice.pk)
        if clock.unix_time() > now + lease / 2:
            break
    Notice.objects.filter(pk__in=sent).update(signal_due_at=None)
    taken.filter(signal_due_at=now + lease).update(signal_due_at=0)
    return True
