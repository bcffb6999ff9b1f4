"""Decides when an owner is mailed, and sends the mail with no transaction, lock or connection held."""

import logging
from contextlib import suppress
from datetime import timedelta
from smtplib import SMTPRecipientsRefused

import gevent
from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.db.models import Count, Max, Min, Q

from openplatform.models import App, Mailbox, Notice
from openplatform.notices import digests
from webhooks.conf import conf
from webhooks.db import clock
from webhooks.db.connections import release_connection

logger = logging.getLogger("hooklane.mail")

# A mail waits for its burst of failures to end, though not for ever.
BURST_GAP = timedelta(seconds=3)
LONGEST_BURST = timedelta(seconds=30)
QUIET_AFTER_MAIL = timedelta(minutes=15)
LONGEST_RETRY_DELAY = timedelta(minutes=5)

SOCKET_SECONDS = 10
SENDING_SECONDS = 30
# Outlasts sending and the goodbye after it, so that a second worker takes over only from a dead one.
LEASE_SECONDS = 60
APPS_A_BATCH = 10


def is_configured() -> bool:
    if settings.EMAIL_BACKEND == "django.core.mail.backends.dummy.EmailBackend":
        return False
    # Django's defaults name a server on localhost, which nobody chose.
    return any(map(settings.is_overridden, ("EMAIL_HOST", "EMAIL_BACKEND")))  # type: ignore[misc]


def mail_owners() -> bool:
    app_ids = _apps_due()
    for app_id in app_ids:
        if _take(app_id):
            _mail_owner(app_id)
    return len(app_ids) == APPS_A_BATCH


def _apps_due() -> list[int]:
    now = clock.now()
    waiting = (
        Notice.objects.filter(mail_pending=True)
        .exclude(app__mailbox__held_until__gt=now.timestamp())
        .values("app_id")
        .annotate(
            oldest=Min("created_at"),
            newest=Max("created_at"),
            disables=Count("pk", filter=Q(auto_disabled=True)),
            quiet_until=Max("app__mailbox__quiet_until", default=0),
            tried=Max("app__mailbox__held_until", default=0),
        )
    )
    due = waiting.filter(
        Q(newest__lt=now - BURST_GAP) | Q(oldest__lt=now - LONGEST_BURST),
        Q(disables__gt=0) | Q(quiet_until__lt=now.timestamp()),
    )
    return [row["app_id"] for row in due.order_by("tried")[:APPS_A_BATCH]]


def _take(app_id: int) -> bool:
    """Checks again, since another worker may have mailed this owner after the app was chosen."""
    now = clock.unix_time()
    Mailbox.objects.get_or_create(app_id=app_id)
    free = Mailbox.objects.filter(app_id=app_id, held_until__lte=now)
    if not Notice.objects.filter(app_id=app_id, mail_pending=True, auto_disabled=True).exists():
        free = free.filter(quiet_until__lt=now)
    return bool(free.update(held_until=now + LEASE_SECONDS))


def _mail_owner(app_id: int) -> None:
    mailbox = Mailbox.objects.filter(app_id=app_id)
    pending = Notice.objects.filter(app_id=app_id, mail_pending=True)
    digest = pending.filter(in_digest=True)
    pending.update(in_digest=True)
    app = App.objects.filter(pk=app_id).exclude(owner_email="").first()
    message = digests.compose(app, digest) if app and is_configured() else None
    release_connection()
    quiet = {}
    try:
        if message:
            _send(message)
            quiet = {"quiet_until": clock.unix_time() + QUIET_AFTER_MAIL.total_seconds()}
    except Exception as error:
        if not _is_refused_for_good(error):
            logger.warning("a mail will be tried again: %r", error, extra={"client_id": str(app)})
            failures = mailbox.get().failures
            delay = min(conf().sweep_interval * 2 ** min(failures, 20), LONGEST_RETRY_DELAY.total_seconds())
            mailbox.update(held_until=clock.unix_time() + delay, failures=failures + 1)
            return
        logger.warning("the owner's address was refused: %r", error, extra={"client_id": str(app)})
    digest.update(mail_pending=False)
    mailbox.update(held_until=clock.unix_time(), failures=0, **quiet)


def _send(message: EmailMessage) -> None:
    server = get_connection(timeout=SOCKET_SECONDS)
    try:
        with gevent.Timeout(SENDING_SECONDS, TimeoutError("the mail server is too slow")):
            server.open()
            server.send_messages([message])
    finally:
        # A mail that was accepted must not be sent again because the goodbye failed.
        with suppress(OSError):
            server.close()


def _is_refused_for_good(error: Exception) -> bool:
    return isinstance(error, SMTPRecipientsRefused) and all(
        code >= 500 for code, _ in error.recipients.values()
    )
