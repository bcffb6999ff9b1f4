"""The event catalogue, and an app's notices, usage and tasks."""

from django.http import HttpResponse

from openplatform.access import quotas
from openplatform.events import catalogue as types
from openplatform.notices import notices as app_notices
from openplatform.portal import reading
from openplatform.portal.paging import ROWS, page_of
from openplatform.portal.visits import Visit, page
from openplatform.subscriptions import subscriptions
from webhooks import exact_json
from webhooks.pages import display
from webhooks.pages.deliveries import for_customers
from webhooks.taskhooks import ownership, registrations
from webhooks.taskhooks.tasks import transitions_of


@page("catalogue")
def catalogue(visit: Visit) -> HttpResponse:
    kinds = reading.open_types(visit).only("code", "label", "description")
    return visit.render(
        "catalogue", title="Event types", kinds=[(kind, visit.url("event_type", kind.pk)) for kind in kinds]
    )


@page("catalogue")
def event_type(visit: Visit, pk: int) -> HttpResponse:
    kind = visit.one(types.visible_to(visit.caller), "event type", pk)
    parts = {"An example of its data": kind.example, "The schema of its data": kind.schema}
    documents = {
        title: display.document(exact_json.dumps(one).encode())
        for title, one in parts.items()
        if one is not None
    }
    return visit.render("event_type", title=kind.code, kind=kind, documents=documents)


@page("notices")
def notices(visit: Visit) -> HttpResponse:
    found = page_of(visit, app_notices.visible_to(visit.caller))
    theirs = subscriptions.visible_to(visit.caller).filter(pk__in={one.subscription_id for one in found.rows})
    names = dict(theirs.values_list("pk", "name"))
    lines = [
        (
            one,
            display.link(visit.url("delivery", one.delivery_id), name) if name else "A deleted endpoint",
            for_customers(one.detail),
            display.brief_time(one.created_at),
        )
        for one in found.rows
        for name in [names.get(one.subscription_id)]
    ]
    return visit.render("notices", title="Notices", page=found, lines=lines)


@page("usage")
def usage(visit: Visit) -> HttpResponse:
    used = quotas.usage_of(visit.app)
    periods = [
        (label, used[name], f"{used[name]['used']:,}", f"{used[name]['limit']:,}")
        for name, label in (("daily", "Today"), ("monthly", "This month"))
    ]
    return visit.render("usage", title="Usage", periods=periods)


@page("tasks")
def tasks(visit: Visit) -> HttpResponse:
    rows, searched = ownership.visible_to(visit.caller), visit.request.GET.get("q", "").strip()
    found = page_of(visit, rows.filter(task_id=searched) if searched else rows)
    lines = [
        (one, visit.url("task", one.pk), display.task_status(one), display.brief_time(one.changed_at))
        for one in found.rows
    ]
    return visit.render("tasks", title="Tasks", page=found, lines=lines, searched=searched)


@page("tasks")
def task(visit: Visit, pk: int) -> HttpResponse:
    row = visit.one(ownership.visible_to(visit.caller), "task", pk)
    webhooks = registrations.webhooks_of(row)
    sent = page_of(
        visit,
        reading.task_deliveries(visit).filter(endpoint__in=webhooks.values("pk")),
        complete=reading.with_details,
    )
    return visit.render(
        "task",
        title=f"Task {row}",
        standing=display.task_status(row),
        facts={"Agent": display.code(row.agent_id), "Context": display.code(row.context_id)},
        transitions=[(status, display.brief_time(at)) for status, at in transitions_of(row, most=ROWS)],
        webhooks=[(visit.caller.url_of(one), one.style) for one in webhooks[:ROWS]],
        webhook_count=webhooks.count(),
        page=sent,
        deliveries=reading.listed(visit, sent.rows),
        is_live=reading.is_live(sent.rows),
    )
