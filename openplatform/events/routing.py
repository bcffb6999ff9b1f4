"""Which of an app's subscriptions an event goes to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from openplatform.events.catalogue import covers
from openplatform.events.filters.index import FilterIndex
from openplatform.models import App, Subscription, new_version
from webhooks.engine.publishing import Route

MAX_CACHED_APPS = 50_000


class Rule(NamedTuple):
    route: Route
    topics: list[str]
    conditions: dict[str, Any]


class Router:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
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
    route = Route(subscription.pk, subscription.queue_id, subscription.app_id, Subscription.PROFILE)
    return Rule(route, subscription.events, subscription.filter)


_cached: dict[int, tuple[int, Router]] = {}


def routers(versions: Mapping[int, int]) -> dict[int, Router]:
    """Takes each app's current `routes_version`, and reads the subscriptions of those where it is new."""
    found = {}
    for app_id, version in versions.items():
        cached = _cached.get(app_id)
        if cached and cached[0] == version:
            found[app_id] = cached[1]
    if stale := versions.keys() - found.keys():
        rules = defaultdict(list)
        enabled = Subscription.objects.filter(app_id__in=stale, status=Subscription.Status.ENABLED)
        for row in enabled.order_by("pk").values_list(
            "pk", "queue_id", "app_id", "events", "filter", named=True
        ):
            rules[row.app_id].append(rule_of(row))
        if len(_cached) > MAX_CACHED_APPS:
            _cached.clear()
        for app_id in stale:
            found[app_id] = Router(rules[app_id])
            _cached[app_id] = versions[app_id], found[app_id]
    return found


def note_change(app_ids: Iterable[int]) -> None:
    """Call it in the transaction that changes their subscriptions."""
    App.objects.filter(pk__in=app_ids).update(routes_version=new_version())


def note_change_unless_busy(app_id: int) -> bool:
    free = App.objects.filter(pk=app_id).select_for_update(no_key=True, skip_locked=True).exists()
    if free:
        note_change([app_id])
    return free
