"""What the dashboard says of the service: its alarms, its figures and its worst receivers."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from django.db.models import Count, Q

from openplatform.models import App, Subscription
from webhooks.admin.pages import PANEL_ROWS, Table
from webhooks.db.times import aware
from webhooks.engine.monitoring import counters, status
from webhooks.engine.verdicts import RECEIVERS_DOING
from webhooks.models import Delivery, Queue
from webhooks.pages import display
from webhooks.pages.chart import Chart
from webhooks.pages.display import Tone
from webhooks.wording import counted

LATE_SECONDS = 60


class Tile(NamedTuple):
    label: str
    value: str
    note: str
    tone: Tone
    url: str


def deliveries_url(**query: object) -> str:
    return display.page_url("webhooks_delivery", **query)


def alarms() -> Iterator[str]:
    if since := status.paused_since():
        yield f"All delivery was paused {display.relative_time(since)}. Events are still accepted and kept."
    if not status.live_workers():
        yield "No worker is running, so nothing is sent. Events are still accepted and kept."
    if status.lacks_a_key():
        yield "WEBHOOK_ENCRYPTION_KEYS lacks a key, so the endpoints whose secrets need it get nothing."
    if not status.beat_is_alive():
        yield "No sweep is running, so later retries and the work of lost workers wait. Is beat up?"


def tiles(chart: Chart, since: datetime) -> list[Tile]:
    counts, ended = chart.totals, partial(deliveries_url, ended_since=int(aware(since).timestamp()))
    backlog, workers, beat = status.backlog(), status.live_workers(), status.beat_is_alive()
    failed = Delivery.objects.filter(_failed_since(since)).count()
    late, unfinished = backlog.oldest_due_seconds, deliveries_url(status="unfinished")
    waiting = f"{backlog.by_state['waiting']:,} waiting for a retry"
    return [
        _success_rate(chart),
        Tile(
            "Failed for good",
            f"{failed:,}",
            chart.span.label.lower(),
            "bad" if failed else "plain",
            ended(status="failed"),
        ),
        Tile(
            "Latency, median",
            _latency(counts, 0.5),
            f"p95 {_latency(counts, 0.95)}",
            "plain",
            "",
        ),
        Tile("Backlog", f"{backlog.total:,}", waiting, "plain", unfinished),
        Tile(
            "Oldest due",
            display.duration(late),
            "has waited to be sent",
            "warning" if late > LATE_SECONDS else "plain",
            "",
        ),
        Tile("Workers", f"{workers:,}", "alive", "good" if workers else "bad", ""),
        Tile("Beat", "alive" if beat else "down", "runs the sweep", "good" if beat else "bad", ""),
    ]


def worst_receivers(since: datetime) -> Table:
    """By queue, so that thousands of task webhooks at one dead origin show as one receiver."""
    states = {"retrying": Delivery.in_state(Delivery.State.RETRYING), "failed": _failed_since(since)}
    by_state = {
        name: Counter(
            dict(Delivery.objects.filter(rows).values_list("endpoint__queue_id").annotate(n=Count("*")))
        )
        for name, rows in states.items()
    }
    worst = [pk for pk, _ in (by_state["retrying"] + by_state["failed"]).most_common(PANEL_ROWS)]
    queues = Queue.objects.filter(closed_at=None).in_bulk(worst)
    apps = App.objects.in_bulk({queue.tenant_id for queue in queues.values()})
    subscriptions = {one.queue_id: one for one in Subscription.objects.filter(queue__in=worst)}
    rows, spans = [], {"retrying": {}, "failed": {"ended_since": int(aware(since).timestamp())}}
    for queue in (queues[pk] for pk in worst if pk in queues):
        subscription = subscriptions.get(queue.pk)
        its = {"endpoint": subscription.pk} if subscription else {"queue": queue.pk}
        rows.append(
            [
                display.link_to(subscription) if subscription else "Task webhooks",
                display.shown(apps.get(queue.tenant_id)),
                display.masked_url(subscription.masked_url if subscription else queue.shared_origin),
                *(
                    display.link(deliveries_url(status=name, **its, **spans[name]), f"{counts[queue.pk]:,}")
                    for name, counts in by_state.items()
                ),
                display.badge("auto-disabled", "bad")
                if subscription and subscription.auto_disabled_at
                else "",
            ]
        )
    links = {"Auto-disabled": display.page_url("openplatform_subscription", status="auto-disabled")}
    headings = ["Endpoint", "App", "URL", "Retrying", "Failed", "Status"]
    return Table("Worst endpoints", headings, rows, links, empty="Nothing is failing.")


def _failed_since(since: datetime) -> Q:
    return Delivery.in_state(Delivery.State.FAILED) & Q(finished_at__gte=since)


def _success_rate(chart: Chart) -> Tile:
    rate, attempts = chart.success_rate, sum(chart.totals[outcome] for outcome in RECEIVERS_DOING)
    return Tile(
        "Success rate",
        display.percentage(rate),
        f"of {counted(attempts, 'attempt')}",
        display.tone_of(rate),
        "",
    )


def _latency(counts: Counter[str], share: float) -> str:
    bound = status.latency_bound_ms(counts, share)
    if bound is None:
        return display.NOTHING
    return f"> {counters.BUCKET_BOUNDS[-2]:,} ms" if bound == math.inf else f"≤ {bound:,} ms"
