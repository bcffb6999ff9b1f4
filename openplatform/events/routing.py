"""Which of an app's subscriptions an event goes to."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from django.db.models import Q, QuerySet

from openplatform.events.catalogue import covers
from openplatform.events.filters.index import FilterIndex
from openplatform.models import PLATFORM_ID, App, Platform, Subscription, new_version
from webhooks.engine.publishing import Route

MAX_CACHED_APPS = 50_000
RULE_COLUMNS = ("pk", "queue_id", "tenant_id", "events", "filter")


class Rule(NamedTuple):
    route: Route
    topics: list[str]
    conditions: dict[str, Any]


class Router:
    def __init__(self, rules: Sequence[Rule], *, skips_some: bool = False) -> None:
        self._rules = rules
        # Whether the app has a subscription that is disabled.
        self.skips_some = skips_some
        self.is_empty = not (rules or skips_some)
        self._by_type: dict[str, tuple[list[Route], FilterIndex[Route] | None]] = {}

    def routes(self, code: str, data: bytes | msgspec.Raw) -> list[Route]:
        if code not in self._by_type:
            rules = [rule for rule in self._rules if covers(rule.topics, code)]
            filters = [(rule.conditions, rule.route) for rule in rules if rule.conditions]
            unfiltered = [rule.route for rule in rules if not rule.conditions]
            self._by_type[code] = unfiltered, FilterIndex(filters) if filters else None
        routes, index = self._by_type[code]
        return routes + index.passed_by(data) if index else routes


def rule_of(subscription: Any) -> Rule:
    """Takes a subscription, or a row with the same names, which costs a fifth to read."""
    route = Route(subscription.pk, subscription.queue_id, subscription.tenant_id, Subscription.PROFILE)
    return Rule(route, subscription.events, subscription.filter)


_cached: dict[int, tuple[int, Router]] = {}


def subscriptions_of(app_ids: Collection[int]) -> QuerySet[Subscription]:
    """Here and below, PLATFORM_ID counts as an app's."""
    theirs = Q(app_id__in=app_ids)
    return Subscription.objects.filter(theirs | Q(app=None) if PLATFORM_ID in app_ids else theirs)


def routers(versions: Mapping[int, int]) -> dict[int, Router]:
    """Takes each app's current `routes_version`, and reads the subscriptions of those where it is new."""
    found = {}
    for app_id, version in versions.items():
        cached = _cached.get(app_id)
        if cached and cached[0] == version:
            found[app_id] = cached[1]
    if stale := versions.keys() - found.keys():
        rules, skipping = defaultdict(list), set()
        for row in subscriptions_of(stale).order_by("pk").values_list(*RULE_COLUMNS, "status", named=True):
            if row.status == Subscription.Status.ENABLED:
                rules[row.tenant_id].append(rule_of(row))
            else:
                skipping.add(row.tenant_id)
        if len(_cached) > MAX_CACHED_APPS:
            _cached.clear()
        for app_id in stale:
            found[app_id] = Router(rules[app_id], skips_some=app_id in skipping)
            _cached[app_id] = versions[app_id], found[app_id]
    return found


def note_change(app_ids: Collection[int]) -> None:
    """Call it in the transaction that changes their subscriptions. It locks their rows."""
    App.objects.filter(pk__in=app_ids).update(routes_version=new_version())
    if PLATFORM_ID in app_ids:
        Platform.objects.update_or_create(pk=1, defaults={"routes_version": new_version()})


def note_change_unless_busy(app_id: int) -> bool:
    owner = Platform.objects.all() if app_id == PLATFORM_ID else App.objects.filter(pk=app_id)
    free = owner.select_for_update(no_key=True, skip_locked=True).exists()
    if free:
        note_change([app_id])
    return free
