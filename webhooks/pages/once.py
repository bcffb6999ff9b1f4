"""Makes a form that is submitted twice, by a double click or a reload, act once and answer the same.

What it answered may hold a secret, so it is stored under a key that only the submission itself gives.
"""

import base64
import hashlib
import secrets
import time
from collections.abc import Callable
from datetime import timedelta

import msgspec
from cryptography.fernet import Fernet
from django.db import IntegrityError, transaction
from django.forms import BaseForm
from django.http import HttpRequest

from webhooks.db import clock
from webhooks.engine.maintenance.age_scan import delete_a_batch, resting
from webhooks.errors import Busy
from webhooks.models import Submission

KEPT = timedelta(days=1)
PATIENCE, PAUSE = 10, 0.05


class Answer(msgspec.Struct):
    message: str
    next_url: str
    secret: str = ""
    is_partial: bool = False
    # Of the row that it is about.
    row_id: int = 0


def new_token() -> str:
    """For a form's hidden input `once`."""
    return secrets.token_urlsafe(24)


class _HasErrors(Exception):
    pass


def take(request: HttpRequest, form: BaseForm, act: Callable[[], Answer]) -> Answer | None:
    """None unless the form is valid. A repeat is not checked again: it would clash with what it did."""

    def act_if_valid() -> Answer:
        if not form.is_valid():
            raise _HasErrors
        return act()

    try:
        return run_once(request, act_if_valid)
    except _HasErrors:
        return None


def run_once(request: HttpRequest, act: Callable[[], Answer]) -> Answer:
    if not request.POST.get("once"):
        return act()
    submitted = repr([request.path, sorted(request.POST.lists())]).encode()
    digest = hashlib.sha512(submitted).digest()
    row, cipher = (
        Submission.objects.filter(pk=digest[:32].hex()),
        Fernet(base64.urlsafe_b64encode(digest[32:])),
    )
    give_up_at = time.monotonic() + PATIENCE
    while not _is_first(digest[:32].hex()):
        if sealed := row.values_list("answer", flat=True).first():
            return msgspec.json.decode(cipher.decrypt(sealed), type=Answer)
        if time.monotonic() > give_up_at:
            raise Busy("This form was submitted already. Check whether that took effect before you repeat it")
        time.sleep(PAUSE)
    try:
        answer = act()
    except Exception:
        if not transaction.get_connection().needs_rollback:
            row.delete()
        raise
    row.update(answer=cipher.encrypt(msgspec.json.encode(answer)).decode())
    return answer


def _is_first(name: str) -> bool:
    try:
        with transaction.atomic():
            Submission.objects.create(pk=name, created_at=clock.now())
    except IntegrityError:
        return False
    return True


@resting
def prune_submissions() -> bool:
    return delete_a_batch(Submission.objects.filter(created_at__lt=clock.now() - KEPT))
