"""Values as pages show them. Everything that returns markup here escapes its arguments."""

import math
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from datetime import datetime
from typing import Any, Literal

import msgspec
from django.contrib import admin
from django.db.models import Model
from django.urls import NoReverseMatch, reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.http import urlencode

from webhooks import exact_json
from webhooks.db import clock
from webhooks.db.times import aware
from webhooks.models import Task
from webhooks.transport.urls import mask_url

Tone = Literal["good", "warning", "bad", "plain"]

NOTHING = "\N{EN DASH}"
LONGEST_SHOWN = 50_000
GOOD_SUCCESS_RATE, BAD_SUCCESS_RATE = 0.95, 0.5
# Whom the admin's page is being made for.
operator: ContextVar[Any] = ContextVar("operator", default=None)
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


def page_url(model: str, pk: object = None, **query: Any) -> str:
    """Of a row, or without `pk` of the list, as in "webhooks_delivery". Empty unless it can be opened."""
    user = operator.get()
    if user and not any(user.has_perm(model.replace("_", f".{right}_")) for right in ("view", "change")):
        return ""
    try:
        url = reverse(f"admin:{model}_change", args=[pk]) if pk else reverse(f"admin:{model}_changelist")
    except NoReverseMatch:
        return ""
    return f"{url}?{urlencode(query)}" if query else url


def url_of(row: Model) -> str:
    return page_url(f"{row._meta.app_label}_{row._meta.model_name}", row.pk)


def link(url: str, text: object) -> str:
    return format_html('<a href="{}">{}</a>', url, text) if url else format_html("{}", text)


def link_to(row: Model) -> str:
    return link(url_of(row), row)


def badge(text: object, tone: Tone) -> str:
    return format_html('<span class="hl-badge hl-{}">{}</span>', tone, text)


def task_status(task: Task) -> str:
    return badge(
        task.status, "good" if task.status == Task.Status.COMPLETED else "bad" if task.final else "plain"
    )


def code(text: object) -> str:
    return format_html("<code>{}</code>", text)


def codes(texts: Iterable[object]) -> str:
    return format_html_join(" ", '<code class="hl-chip">{}</code>', ((text,) for text in texts))


def clipped(text: object) -> str:
    return format_html('<span class="hl-clipped" title="{0}">{0}</span>', text)


def masked_url(url: str) -> str:
    return (
        format_html('<code class="hl-url" title="{0}">{0}</code>', mask_url(url)) if url else "None: it pulls"
    )


def indented(value: object) -> str:
    return msgspec.json.format(exact_json.dumps(value))


def duration(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def exact_time(moment: datetime) -> str:
    return f"{timezone.localtime(aware(moment)):%Y-%m-%d %H:%M:%S %Z}"


def relative_time(moment: datetime) -> str:
    seconds = (clock.utc_now() - aware(moment)).total_seconds()
    return f"{duration(seconds)} ago" if seconds >= 0 else f"in {duration(-seconds)}"


def brief_time(moment: datetime | None) -> str:
    """The portal's script rewrites it in the viewer's zone."""
    if moment is None:
        return NOTHING
    local = timezone.localtime(aware(moment))
    return format_html(
        '<time datetime="{}" title="{}">{}</time>',
        local.isoformat(),
        relative_time(moment),
        f"{local:%b %d, %H:%M:%S %Z}",
    )


def percentage(rate: float | None) -> str:
    """Rounded down, so that 100% means that nothing failed."""
    return NOTHING if rate is None else f"{math.floor(rate * 1000) / 10:g}%"


def tone_of(rate: float | None) -> Tone:
    if rate is None:
        return "plain"
    return "good" if rate >= GOOD_SUCCESS_RATE else "warning" if rate >= BAD_SUCCESS_RATE else "bad"


def document(payload: bytes) -> dict[str, object]:
    """For the template `document.html`: JSON, indented, with its digits."""
    # A large one that is deeply nested would grow a hundredfold.
    text = (msgspec.json.format(payload) if len(payload) <= LONGEST_SHOWN else payload).decode()
    note = len(text) > LONGEST_SHOWN and f"This is the start of {len(payload):,} bytes."
    return {"text": text[:LONGEST_SHOWN], "note": note}


def full_time(moment: datetime) -> str:
    return format_html('{} <span class="quiet hl-ago">({})</span>', exact_time(moment), relative_time(moment))


def shown(value: object) -> object:
    if isinstance(value, datetime):
        return full_time(value)
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, Model):
        return link_to(value)
    return NOTHING if value in (None, "") else value


def time_column(field: str, heading: str, *, ordering: str = "") -> Callable[[Any], str]:
    @admin.display(description=heading, ordering=ordering or field)
    def time(row: Model) -> str:
        return brief_time(getattr(row, field))

    return time
