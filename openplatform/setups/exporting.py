"""Writes a set-up, with its secrets."""

import json
import re
from collections.abc import Iterator
from typing import Any

from django.db.models import Q, QuerySet

from openplatform.models import App, EventType, Subscription
from openplatform.setups.lines import APP, SUBSCRIPTION, TYPE
from openplatform.subscriptions import rules
from webhooks import exact_json
from webhooks.credentials import Undecryptable
from webhooks.db.times import aware
from webhooks.errors import Conflict
from webhooks.wording import camel_case

PAGE = 500
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


def lines() -> Iterator[str]:
    for kind in _in_pages(EventType.objects.all()):
        yield _line(TYPE, kind, ["code", "label", "description", "schema", "example", "archived"])
    last_app = 0
    for app in _in_pages(App.objects.prefetch_related("grants")):
        last_app = app.pk
        yield _line(APP, app, ["client_id", "name", "owner_email", "quota", "site_ids"])
    # Not those of an app that has been added meanwhile.
    lasting = Subscription.objects.filter(Q(app_id__lte=last_app) | Q(app=None), idle_seconds=None)
    for subscription in _in_pages(lasting.select_related("app", "queue")):
        yield _subscription_line(subscription)


def stable_id(subscription: Subscription) -> str:
    """For one without an externalId. Its time sets it apart from those of other installations."""
    return f"hooklane-{subscription.pk}-{aware(subscription.created_at).timestamp() * 1e6:.0f}"


def row_of_stable_id(external_id: str) -> int | None:
    found = re.fullmatch(r"hooklane-([0-9]{1,18})-[0-9]+", external_id)
    return int(found[1]) if found else None


def _subscription_line(subscription: Subscription) -> str:
    try:
        credentials, url = subscription.credentials.whole(), subscription.url
    except Undecryptable as error:
        raise Conflict("", f"subscription {subscription.pk}: {error}") from None
    is_keyed = subscription.sign_mode == Subscription.SignMode.ED25519
    return _line(
        SUBSCRIPTION,
        subscription,
        ["all_apps" if subscription.all_apps else "client_id", *rules.FIELDS, "secret"],
        external_id=subscription.external_id or stable_id(subscription),
        url=url or None,
        headers=credentials.headers,
        signature=_in_camel_case(subscription.signature),
        auth=_in_camel_case(credentials.auth),
        tls=_in_camel_case(credentials.tls),
        secret=credentials.private_key if is_keyed else credentials.secret,
    )


def _line(kind: str, row: Any, names: list[str], **known: Any) -> str:
    """Every field is given, so that no default of the other installation applies."""
    fields = {camel_case(name): known[name] if name in known else getattr(row, name) for name in names}
    # In ASCII, it survives any terminal's or shell's encoding.
    return _NOT_ASCII.sub(
        lambda found: json.dumps(found[0])[1:-1], exact_json.dumps({"kind": kind, **fields})
    )


def _in_camel_case(members: dict[str, str] | None) -> dict[str, str] | None:
    return {camel_case(name): value for name, value in members.items()} if members else None


def _in_pages(rows: QuerySet[Any]) -> Iterator[Any]:
    after = 0
    while page := list(rows.filter(pk__gt=after).order_by("pk")[:PAGE]):
        yield from page
        after = page[-1].pk
