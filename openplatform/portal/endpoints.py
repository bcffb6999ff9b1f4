"""An app's endpoints, and how each is doing."""

from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpResponse

from openplatform.events import catalogue
from openplatform.models import ReplayJob, Subscription
from openplatform.pages.subscription_forms import settings_shown
from openplatform.portal import reading, snippets
from openplatform.portal.paging import page_of
from openplatform.portal.visits import Visit, page
from openplatform.subscriptions import deliveries, jobs, subscriptions
from webhooks import explanations
from webhooks.db import clock
from webhooks.db.times import aware
from webhooks.models import Attempt, Delivery
from webhooks.pages import chart, display
from webhooks.pages import deliveries as shown
from webhooks.validation import typed_id

LATEST, RECENT = 10, 200
JOB_SHOWN_SECONDS = 3600
# While it runs, and once it has ended.
JOB_TITLES: dict[str, tuple[str, str]] = {
    ReplayJob.Kind.CATCH_UP: ("Catching up", "Caught up"),
    ReplayJob.Kind.RECOVER: ("Retrying what failed", "Retried what failed"),
    ReplayJob.Kind.REPLAY_MISSED: ("Sending missed events", "Sent missed events"),
}


@page("endpoints")
def endpoints(visit: Visit) -> HttpResponse:
    rows, searched = subscriptions.visible_to(visit.caller), visit.request.GET.get("q", "").strip()
    found = page_of(visit, rows.filter(Q(name__icontains=searched) | Q(masked_url__icontains=searched)))
    charts = chart.of_endpoints([row.pk for row in found.rows], chart.ENDPOINT_SPANS["day"])
    visible = deliveries.visible_to(visit.caller)
    cards = [_health(visit, row, charts[row.pk], visible) for row in found.rows]
    return visit.render("endpoints", title="Endpoints", page=found, cards=cards, searched=searched)


@page("endpoints")
def endpoint(visit: Visit, pk: int) -> HttpResponse:
    row, query = reading.endpoint(visit, pk), visit.request.GET
    span = chart.ENDPOINT_SPANS.get(query.get("span", ""), chart.ENDPOINT_SPANS["day"])
    visible = deliveries.visible_to(visit.caller)
    latest = page_of(visit, visible.filter(endpoint_id=pk), most=LATEST, complete=reading.with_details).rows
    sent = visible.filter(endpoint_id=pk, pk=typed_id(query.get("sent"))).first()
    job = _latest_job(row)
    examples = reading.open_types(visit).filter(example__isnull=False).values_list("code", flat=True)
    return visit.render(
        "endpoint",
        title=row.name,
        **_health(visit, row, chart.of_endpoints([pk], span)[pk], visible),
        address=visit.caller.url_of(row),
        spans=chart.ENDPOINT_SPANS,
        deliveries=reading.listed(visit, latest),
        sent=sent
        and {
            "url": visit.url("delivery", sent.pk),
            "tone": shown.TONES[sent.state],
            "text": explanations.of_delivery(sent).text,
        },
        job=job,
        has_a_gap=jobs.has_a_gap(row, row.created_at),
        enabled_at=display.brief_time(row.enabled_at),
        is_live=reading.is_live([*latest, sent] if sent else latest) or bool(job and job["is_running"]),
        examples=sorted(
            examples, key=lambda code: (code.startswith("app."), not catalogue.covers(row.events, code))
        ),
        settings=settings_shown(row, but=("name", "url", "external_id")),
        overlap_ends=row.overlap_ends_at and display.brief_time(row.overlap_ends_at),
        disabled_at=display.brief_time(row.auto_disabled_at or row.disabled_at),
        snippets=snippets.for_endpoint(row),
    )


def _health(
    visit: Visit, row: Subscription, drawn: chart.Chart, visible: QuerySet[Delivery]
) -> dict[str, Any]:
    is_enabled, rate = row.status == Subscription.Status.ENABLED, drawn.success_rate
    if not is_enabled:
        standing = display.badge("disabled", "bad" if row.auto_disabled_at else "plain")
    else:
        standing = (
            display.badge("failing", "warning") if row.failing_since else display.badge("enabled", "good")
        )
    return {
        "endpoint": row,
        "url": visit.url("endpoint", row.pk),
        "is_enabled": is_enabled,
        "standing": standing,
        "chart": drawn,
        "rate": display.percentage(rate),
        "tone": display.tone_of(rate),
        "failure": _last_failure(visit, visible.filter(endpoint_id=row.pk))
        if row.failing_since or (rate or 0) < 1
        else None,
    }


def _last_failure(visit: Visit, its: QuerySet[Delivery]) -> dict[str, Any] | None:
    tried = its.filter(attempt_count__gt=0).order_by("-pk").values_list("pk", flat=True)
    ids = [tried.filter(Delivery.in_state(state)).first() for state in Delivery.TROUBLES]
    # A recent one may have failed before it succeeded.
    ids += [
        pk for pk, attempts in its.order_by("-pk").values_list("pk", "attempt_count")[:RECENT] if attempts > 1
    ]
    failures = Attempt.objects.filter(delivery_id__in=list(filter(None, ids))).exclude(error="")
    attempt = failures.order_by("created_at").last()
    if attempt is None:
        return None
    return {
        "url": visit.url("delivery", attempt.delivery_id),
        "result": shown.result_of(attempt, for_operator=False),
        "cause": explanations.of_attempt(attempt).text,
        "time": display.brief_time(attempt.created_at),
    }


def _latest_job(row: Subscription) -> dict[str, Any] | None:
    if (job := row.jobs.order_by("pk").last()) is None:
        return None
    progress = jobs.progress_of(job)
    is_running = progress.status == ReplayJob.Status.RUNNING
    if not is_running and aware(job.updated_at).timestamp() < clock.unix_time() - JOB_SHOWN_SECONDS:
        return None
    doing, done = JOB_TITLES[job.kind]
    titles: dict[str, str] = {ReplayJob.Status.RUNNING: doing, ReplayJob.Status.COMPLETED: done}
    return progress._asdict() | {
        "title": titles.get(progress.status, f"{doing} has stopped"),
        "is_running": is_running,
        "ended": progress.succeeded + progress.failed,
    }
