"""Stores a set-up, all or none. It reads the file once for each kind, so its lines may come in any order."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, Any

from django.db import transaction
from django.db.models import Q

from openplatform.access import accounts
from openplatform.events import catalogue, own_events
from openplatform.models import PLATFORM_ID, App, EventType, Subscription
from openplatform.setups import exporting
from openplatform.setups.lines import APP, SUBSCRIPTION, TYPE, Line, at_line, of_kind
from openplatform.subscriptions import building, rules, secrets, subscriptions
from openplatform.subscriptions.defaults import with_defaults
from webhooks import exact_json, validation
from webhooks.errors import Invalid, Missing
from webhooks.transport.guard import without_dns
from webhooks.validation import checked

BATCH = 250
CREATED, CHANGED, UNCHANGED = OUTCOMES = ("created", "changed", "unchanged")


def import_setup(file: IO[str], *, dry_run: bool) -> dict[str, Counter[str]]:
    """Returns, for each kind, how many had each outcome. Raises BadLine."""
    steps: list[tuple[str, Callable[[Line], Hashable], Callable[[Sequence[Line]], Iterable[str]]]] = [
        (TYPE, _code, _put_types),
        (APP, _client_id, _put_apps),
        (SUBSCRIPTION, _subscription_key, _put_subscriptions),
    ]
    with without_dns(), own_events.muted(), transaction.atomic():
        outcomes = {
            kind: Counter(
                outcome for batch in _batches(of_kind(file, kind), key_of) for outcome in put(batch)
            )
            for kind, key_of, put in steps
        }
        transaction.set_rollback(dry_run)
    return outcomes


def _batches(lines: Iterator[Line], key_of: Callable[[Line], Hashable]) -> Iterator[list[Line]]:
    # Hashes, which take a tenth of the memory.
    seen: dict[int, int] = {}

    def is_first(line: Line) -> bool:
        with at_line(line.number):
            key, content = hash(key_of(line)), hash(exact_json.dumps(sorted(line.arguments.items())))
            if seen.get(key, content) != content:
                raise Invalid("", "an earlier line has the same id and other fields")
        is_new, seen[key] = key not in seen, content
        return is_new

    firsts = filter(is_first, lines)
    while batch := list(islice(firsts, BATCH)):
        yield batch


def _required(line: Line, name: str, rule: validation.Rule) -> Any:
    if line.arguments.get(name) is None:
        raise Missing(name, "is required")
    return validation.apply(rule, line.arguments[name], name)


def _code(line: Line) -> str:
    return _required(line, "code", validation.string)


def _client_id(line: Line) -> str:
    return _required(line, "client_id", validation.client_id)


def _subscription_key(line: Line) -> tuple[str | None, str]:
    owner = (
        None
        if line.arguments.get("all_apps") is True and not line.arguments.get("client_id")
        else _client_id(line)
    )
    return owner, _required(line, "external_id", rules.FIELDS["external_id"])


def _put_types(batch: Sequence[Line]) -> Iterator[str]:
    for line in batch:
        with at_line(line.number):
            stored = EventType.objects.filter(code=_code(line)).values()
            before = stored.first()
            catalogue.put_event_type(**line.arguments)
        yield CREATED if before is None else UNCHANGED if repr(stored.first()) == repr(before) else CHANGED


def _put_apps(batch: Sequence[Line]) -> Iterator[str]:
    stored = App.objects.filter(client_id__in=list(map(_client_id, batch))).prefetch_related("grants")
    known, new = {app.client_id: app for app in stored}, []
    for line in batch:
        with at_line(line.number):
            given = checked(accounts.RULES, line.arguments)
            if (app := known.get(given["client_id"])) is None:
                _required(line, "name", str)
                new.append(given)
                yield CREATED
            elif _differs(app, given):
                del given["client_id"]
                accounts.update_app(app, **given)
                yield CHANGED
            else:
                yield UNCHANGED
    accounts.insert(new)


def _differs(app: App, given: dict[str, Any]) -> bool:
    whole = {
        "quota": app.quota | given.get("quota", {}),
        "site_ids": sorted(given.get("site_ids", app.site_ids)),
    }
    return any(getattr(app, name) != value for name, value in (given | whole).items())


def _put_subscriptions(batch: Sequence[Line]) -> Iterator[str]:
    keys = list(map(_subscription_key, batch))
    apps = {
        app.client_id: app for app in App.objects.filter(client_id__in={owner for owner, _ in keys if owner})
    }
    known = _stored_subscriptions([app.pk for app in apps.values()], [external_id for _, external_id in keys])
    # What is archived has subscribers still, and they move too.
    types = dict.fromkeys(EventType.objects.values_list("code", flat=True), True)
    new = {}
    for line, (owner, external_id) in zip(batch, keys, strict=True):
        with at_line(line.number):
            if owner and owner not in apps:
                raise Invalid("client_id", f"there is no app {owner!r}")
            app = apps[owner] if owner else None
            stored = known.get((app.pk if app else PLATFORM_ID, external_id))
            arguments = {name: value for name, value in line.arguments.items() if name != "client_id"}
            given = checked(
                rules.ARGUMENTS, arguments if stored else with_defaults({"secret": None, **arguments})
            )
            catalogue.check_can_subscribe(given.get("events", []), types, all_apps=app is None)
            if stored:
                yield _change(stored, given, arguments.get("secret"))
            else:
                _required(line, "name", str)
                new[line.number] = building.new_subscription(app, given)
                yield CREATED
    try:
        building.insert(list(new.values()))
    except Invalid as refusal:
        with at_line(list(new)[refusal.index or 0]):
            refusal.index = None
            raise


def _stored_subscriptions(app_ids: list[int], external_ids: list[str]) -> dict[tuple[int, str], Subscription]:
    named = Q(external_id__in=external_ids) & (Q(app_id__in=app_ids) | Q(app=None))
    unnamed = Q(pk__in=list(filter(None, map(exporting.row_of_stable_id, external_ids))), external_id=None)
    rows = Subscription.objects.select_related("app", "queue").filter(
        pk__in=[
            pk
            for rows in (named, unnamed)
            for pk in Subscription.with_deleted.filter(rows).values_list("pk", flat=True)
        ]
    )
    return {(row.tenant_id, row.external_id or exporting.stable_id(row)): row for row in rows}


def _change(stored: Subscription, given: dict[str, Any], secret: str | None) -> str:
    fields = {name: value for name, value in given.items() if name in rules.FIELDS and name != "external_id"}
    if secret and not secrets.is_in_use(secret, given.get("sign_mode", stored.sign_mode), stored.credentials):
        fields["secret"] = secret
    if not subscriptions.would_change(stored, fields):
        return UNCHANGED
    subscriptions.change(subscriptions.locked(stored), fields)
    return CHANGED
