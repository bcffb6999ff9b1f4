"""Events and deliveries."""

from collections import defaultdict
from typing import Any

from django.db.models import Count, Q
from django.http import HttpResponse

from openplatform.events import audiences, catalogue, inputs
from openplatform.portal import reading
from openplatform.portal.forms import LogFilters
from openplatform.portal.paging import ROWS, Page, page_of
from openplatform.portal.visits import Visit, page
from openplatform.subscriptions import deliveries as app_deliveries
from openplatform.subscriptions import subscriptions, unsent
from webhooks import explanations
from webhooks.engine import sent_requests
from webhooks.errors import NotFound
from webhooks.models import Delivery, Event
from webhooks.pages import deliveries as shown
from webhooks.pages import display
from webhooks.validation import typed_id

MOST_ENDPOINTS = 100
_SPAN = {"since": "created_at__gte", "until": "created_at__lte"}


@page("deliveries")
def deliveries(visit: Visit) -> HttpResponse:
    form = _filters(visit)
    chosen = form.chosen()
    found = _page_of_deliveries(visit, form, chosen, most=ROWS, complete=reading.with_details)
    return visit.render(
        "deliveries",
        title="Deliveries",
        filters=form,
        is_filtered=bool(chosen or form.errors),
        page=found,
        deliveries=reading.listed(visit, found.rows),
    )


@page("events")
def events(visit: Visit) -> HttpResponse:
    form = _filters(visit)
    form.fields["id"].label = "Event id"
    chosen = form.chosen()
    rows = audiences.visible_to(visit.caller).defer("body")
    if chosen.keys() & {"endpoint", "status"}:
        # No index leads from events to these, so the page is of deliveries, and shows their events.
        found = _page_of_deliveries(visit, form, chosen, most=4 * ROWS)
        theirs = rows.filter(pk__in={one.event_id for one in found.rows}).order_by("-created_at", "-pk")
        found = found._replace(rows=list(theirs))
    else:
        rows = rows.filter(**_named(chosen, type="type", **_SPAN))
        rows = rows.filter(uuid=Event.uuid_for(chosen["id"])) if "id" in chosen else rows
        found = page_of(visit, rows.none() if form.errors else rows, by_time=True)
    its = app_deliveries.visible_to(visit.caller).filter(event_id__in=[row.pk for row in found.rows])
    outcomes = defaultdict(list)
    for pk, state, count in its.values_list("event_id", "state").annotate(n=Count("*")).order_by("state"):
        outcomes[pk].append(display.badge(f"{count:,} {state}", shown.TONES[state]))
    lines = [
        (row, visit.url("event", row.public_id), outcomes[row.pk], display.brief_time(row.created_at))
        for row in found.rows
    ]
    return visit.render(
        "events",
        title="Events",
        filters=form,
        is_filtered=bool(chosen or form.errors),
        page=found,
        lines=lines,
    )


@page("events")
def event(visit: Visit, event_id: str) -> HttpResponse:
    row = audiences.visible_to(visit.caller).filter(uuid=Event.uuid_for(event_id)).first()
    if row is None:
        raise NotFound("There is no such event. It may be older than the history that is kept")
    sent = page_of(
        visit, app_deliveries.visible_to(visit.caller).filter(event=row), complete=reading.with_details
    )
    left_out = unsent.left_out(visit.caller, row).order_by("pk")
    return visit.render(
        "event",
        title=row.type,
        facts={
            "Event id": display.code(row.public_id),
            "Occurred": display.brief_time(inputs.read_body(row.body).occurred_at),
            "Accepted": display.brief_time(row.created_at),
        },
        page=sent,
        deliveries=reading.listed(visit, sent.rows),
        is_live=reading.is_live(sent.rows),
        left_out=[(one, unsent.why_not_to(one, row)) for one in left_out[:MOST_ENDPOINTS]],
        cured_by_catching_up=unsent.CURED_BY_CATCHING_UP,
        left_out_count=left_out.count(),
        document=display.document(bytes(row.body)),
    )


@page("deliveries")
def delivery(visit: Visit, pk: int) -> HttpResponse:
    row = reading.delivery(visit, pk)
    headers, body = sent_requests.last_of(row)
    facts: dict[str, object] = {"Event type": display.code(row.event_type)}
    if shown.is_of_task(row):
        task = row.endpoint.taskwebhook.task
        facts["Task"] = display.link(visit.url("task", task.pk), task)
    else:
        facts["Event"] = display.link(visit.url("event", row.event.public_id), row.event)
        facts["Endpoint"] = display.link(visit.url("endpoint", row.endpoint_id), row.endpoint.subscription)
    facts["Created"] = display.brief_time(row.created_at)
    if row.next_attempt_at:
        facts["Next attempt"] = display.brief_time(row.next_attempt_at)
    latest_repeat = max((one.pk for one in shown.repeats_of(row)), default=None)
    for label, other in (("Repeats", row.resend_of), ("Repeated as", latest_repeat)):
        if other:
            facts[label] = display.link(visit.url("delivery", other), f"Delivery {other}")
    # A task's delivery is sent again only after a failure.
    resendable = (
        Delivery.State.FAILED,
        Delivery.State.RETRYING,
        *([] if shown.is_of_task(row) else [Delivery.State.SUCCEEDED]),
    )
    return visit.render(
        "delivery",
        title=str(row),
        row=row,
        standing=shown.standing(row),
        tone=shown.TONES[row.state],
        summary=explanations.of_delivery(row).text,
        facts=facts,
        timeline=shown.timeline(row, for_operator=False),
        request_headers=shown.header_lines(headers),
        document=display.document(body or bytes(row.event.body)),
        is_live=reading.is_live([row]),
        button=row.state in resendable and ("Send now" if row.state == Delivery.State.RETRYING else "Resend"),
    )


def _filters(visit: Visit) -> LogFilters:
    return LogFilters(
        visit.request.GET,
        endpoint=subscriptions.visible_to(visit.caller).order_by("name").values_list("pk", "name"),
        type=catalogue.visible_to(visit.caller).order_by("code").values_list("code", "code"),
        status=Delivery.State.choices,
    )


def _page_of_deliveries(visit: Visit, form: LogFilters, chosen: dict[str, Any], **options: Any) -> Page:
    rows = app_deliveries.visible_to(visit.caller).filter(
        **_named(chosen, endpoint="endpoint_id", type="event_type", **_SPAN)
    )
    if state := chosen.get("status"):
        rows = rows.filter(Delivery.in_state(state))
    if text := chosen.get("id"):
        event_id = Event.objects.filter(uuid=Event.uuid_for(text)).values_list("pk", flat=True).first()
        rows = rows.filter(Q(pk=typed_id(text)) | Q(event_id=event_id or 0))
    by_time = bool(chosen.keys() & _SPAN)
    return page_of(visit, rows.none() if form.errors else rows, by_time=by_time, **options)


def _named(chosen: dict[str, Any], **lookups: str) -> dict[str, Any]:
    return {lookup: chosen[name] for name, lookup in lookups.items() if name in chosen}
