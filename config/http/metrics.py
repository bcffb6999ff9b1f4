"""Prometheus metrics. All come from the database, so every web process gives those of the whole service."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from rest_framework.request import Request

from openplatform.access.keys import VIEW_METRICS
from openplatform.api.base import REFUSED, AppApiViewSet
from openplatform.models import Subscription
from webhooks.broker.health import broker_state
from webhooks.engine.monitoring import counters, status
from webhooks.engine.profiles import profiles
from webhooks.engine.verdicts import Outcome

# A delivery that is handed back unsent has not had a result.
_COUNTED = [outcome for outcome in Outcome if outcome is not Outcome.RETURNED]


class MetricsViewSet(AppApiViewSet):
    tag = "Service"
    scopes = {"list": [VIEW_METRICS]}

    def query_parameters(self) -> tuple[()]:
        return ()

    @extend_schema(summary="Prometheus metrics", responses=REFUSED | {(200, "text/plain"): str})
    def list(self, request: Request) -> HttpResponse:
        return HttpResponse(generate_latest(_Service()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Service(Collector):
    def collect(self) -> Iterator[Metric]:
        stored = status.totals()
        # Zeroes too: a series that begins at its first failure shows no increase.
        totals = {profile: stored.get(profile, Counter()) for profile in profiles()}
        yield _results(totals)
        yield _durations(totals)
        yield from _gauges()


def _results(totals: Mapping[str, Counter[str]]) -> Metric:
    family = CounterMetricFamily(
        "hooklane_attempts", "Delivery attempts, by what came of them.", labels=["profile", "outcome"]
    )
    for profile, counts in totals.items():
        for outcome in _COUNTED:
            family.add_metric([profile, outcome.value], counts[outcome])
    return family


def _durations(totals: Mapping[str, Counter[str]]) -> Metric:
    family = HistogramMetricFamily(
        "hooklane_attempt_duration_seconds", "How long requests to receivers took.", labels=["profile"]
    )
    bounds = [floatToGoString(bound / 1000) for bound in counters.BUCKET_BOUNDS]
    for profile, counts in totals.items():
        within = accumulate(counts[bucket] for bucket in counters.BUCKETS)
        family.add_metric([profile], list(zip(bounds, within, strict=True)), counts[counters.DURATION] / 1000)
    return family


def _gauges() -> Iterator[Metric]:
    backlog = status.backlog()
    unfinished = GaugeMetricFamily("hooklane_backlog", "Unfinished deliveries.", labels=["state"])
    for state, count in backlog.by_state.items():
        unfinished.add_metric([state], count)
    yield unfinished
    auto_disabled = Subscription.objects.filter(auto_disabled_at__isnull=False)
    for name, meaning, value in (
        ("oldest_due_seconds", "The longest that a due delivery has waited.", backlog.oldest_due_seconds),
        ("auto_disabled_subscriptions", "Subscriptions that failures have disabled.", auto_disabled.count()),
        ("workers", "Workers that are alive.", status.live_workers()),
        ("beat_up", "Whether sweeps run.", status.beat_is_alive()),
        ("broker_up", "Whether the broker takes this web process's messages.", broker_state() == "ok"),
        ("encryption_key_missing", "Whether secrets need a key that is not set.", status.lacks_a_key()),
        ("proxy_up", "Whether the egress proxy, if there is one, works.", not status.proxy_is_failing()),
        ("paused", "Whether an operator has paused delivery.", status.paused()),
    ):
        yield GaugeMetricFamily(f"hooklane_{name}", meaning, value)
