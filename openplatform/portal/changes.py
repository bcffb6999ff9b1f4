"""All that can be changed in the portal. Each calls the function that the API calls."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from django.http import HttpResponse, HttpResponseRedirect

from openplatform.access import allowances, portal_history
from openplatform.models import Subscription
from openplatform.portal import reading, snippets
from openplatform.portal.forms import EditEndpointForm, EndpointFields, NewEndpointForm, RotateForm
from openplatform.portal.paging import ROWS
from openplatform.portal.visits import Visit, page
from openplatform.subscriptions import deliveries, jobs, previews, subscriptions
from webhooks.db import clock
from webhooks.errors import Invalid, RateLimited, Refusal
from webhooks.pages import display
from webhooks.pages.deliveries import is_of_task
from webhooks.pages.forms import OperationForm, changes, worded
from webhooks.pages.once import Answer
from webhooks.taskhooks import registrations
from webhooks.validation import typed_id
from webhooks.wording import counted

SENDS_A_MINUTE = 60
_PREVIEWED = ("events", "filter", "body_template")


@page("endpoints", changes=True)
def add(visit: Visit) -> HttpResponse:
    def act(**fields: Any) -> Answer:
        made = subscriptions.create_subscription(visit.app, **fields)
        return _noted(visit, made, "Added the endpoint.", secret=made.secret)

    form = NewEndpointForm(visit.request.POST or None)
    if answer := visit.take(form, act):
        return _with_secret(visit, answer)
    return _endpoint_form(
        visit, form, title="Add an endpoint", button="Add endpoint", back=visit.url("endpoints")
    )


@page("endpoints", changes=True)
def edit(visit: Visit, pk: int) -> HttpResponse:
    def act(**fields: Any) -> Answer:
        return _noted(visit, subscriptions.update_subscription(pk, **fields), changes(fields))

    form = EditEndpointForm(visit.request.POST or None, row=reading.endpoint(visit, pk), initial={})
    if answer := visit.take(form, act):
        return visit.follow(answer)
    return _endpoint_form(
        visit, form, title=f"Edit {form.row}", button="Save", back=visit.url("endpoint", pk)
    )


@page("endpoints", changes=True)
def preview(visit: Visit) -> HttpResponse:
    form = NewEndpointForm(visit.request.POST)
    form.is_valid()
    for name in form.errors.keys() & _PREVIEWED:
        return visit.render("preview", problem=f"{form[name].label}: {form.errors[name][0]}")
    try:
        found = previews.preview(visit.app, **{name: form.cleaned_data[name] for name in _PREVIEWED})
    except Refusal as refusal:
        return visit.render("preview", problem=worded(refusal))
    return visit.render("preview", preview=found, document=found and display.document(found.body))


@page("endpoints", changes=True)
def rotate(visit: Visit, pk: int) -> HttpResponse:
    def act(**fields: Any) -> Answer:
        return _noted(
            visit, row, "Rotated the secret.", secret=subscriptions.regenerate_secret(row, **fields)
        )

    row = reading.endpoint(visit, pk)
    form = RotateForm(visit.request.POST or None, row=row, initial={})
    if answer := visit.take(form, act):
        return _with_secret(visit, answer)
    return _ask(visit, form, f"Rotate the secret of {row}", "Rotate secret")


@page("endpoints", changes=True)
def disable(visit: Visit, pk: int) -> HttpResponse:
    def act() -> Answer:
        return _noted(visit, subscriptions.update_subscription(pk, status="disabled"), "Disabled.")

    form = OperationForm(visit.request.POST or None, row=reading.endpoint(visit, pk), initial={})
    if answer := visit.take(form, act):
        return visit.follow(answer)
    note = "It gets nothing more. When you enable it again, it can catch up on what it has missed."
    return _ask(visit, form, f"Disable {form.row}?", "Disable", note=note)


@page("endpoints", changes=True)
def delete(visit: Visit, pk: int) -> HttpResponse:
    def act() -> Answer:
        subscriptions.delete_subscription(row := reading.endpoint(visit, pk))
        _noted(visit, row, f"Deleted endpoint {pk}.")
        return Answer("Deleted the endpoint.", visit.url("endpoints"))

    # A repeat finds no endpoint, and must still get the first answer.
    if visit.request.method == "POST":
        return visit.follow(visit.submit(act))
    form = OperationForm(None, row=reading.endpoint(visit, pk), initial={})
    note = "It gets nothing more, and its deliveries are removed for good."
    return _ask(visit, form, f"Delete {form.row}?", "Delete endpoint", note=note, is_dangerous=True)


@page("endpoints", changes=True)
def test(visit: Visit, pk: int) -> HttpResponse:
    def act() -> Answer:
        _allow_sends(visit, 1)
        delivery_id = subscriptions.send_test(row, type=visit.request.POST.get("type") or None)
        _noted(visit, row, f"Sent an example, as delivery {delivery_id}.")
        return Answer("The example is on its way.", visit.url("endpoint", pk, sent=delivery_id))

    row = reading.endpoint(visit, pk)
    return _at_a_press(visit, act, visit.url("endpoint", pk))


@page("endpoints", changes=True)
def catch_up(visit: Visit, pk: int) -> HttpResponse:
    def act() -> Answer:
        _allow_sends(visit, 1)
        jobs.catch_up(row)
        return _noted(visit, row, "It is enabled, and is catching up.")

    row = reading.endpoint(visit, pk)
    if visit.request.method == "POST":
        return visit.follow(visit.submit(act))
    note = "This retries what has failed, and sends every missed event that matches its settings now."
    button = "Catch up" if row.status == Subscription.Status.ENABLED else "Enable and catch up"
    return _ask(visit, OperationForm(None, row=row, initial={}), f"Catch up {row}?", button, note=note)


@page("endpoints", changes=True)
def retry(visit: Visit, pk: int) -> HttpResponse:
    def act() -> Answer:
        _allow_sends(visit, 1)
        jobs.retry_failures(row)
        return _noted(visit, row, "What has failed is being tried again.")

    row = reading.endpoint(visit, pk)
    return _at_a_press(visit, act, visit.url("endpoint", pk))


@page("deliveries", changes=True)
def resend(visit: Visit) -> HttpResponse:
    def act() -> Answer:
        given = visit.request.POST.getlist("id")
        if not 1 <= len(given) <= ROWS:
            raise Invalid("", f"Tick from 1 to {ROWS} deliveries to resend")
        rows = [reading.delivery(visit, pk) for pk in sorted(set(map(typed_id, given)))]
        _allow_sends(visit, len(rows))
        sent, refused = [], Counter[str]()
        for row in rows:
            try:
                sent.append(registrations.resend(row) if is_of_task(row) else deliveries.resend(row))
                portal_history.note(visit.app.pk, f"Resent, as delivery {sent[-1]}.", delivery_id=row.pk)
            except Refusal as refusal:
                refused[getattr(refusal, "cause", str(refusal))] += 1
        told = " ".join(f"{count} not resent: {cause}." for cause, count in refused.items())
        if not sent:
            raise Invalid("", told.removesuffix("."))
        after = visit.url("delivery", sent[0]) if len(rows) == 1 else visit.url("deliveries")
        return Answer(f"Resent {counted(len(sent), 'delivery', 'deliveries')}. {told}", after)

    return _at_a_press(visit, act, visit.url("deliveries"))


def _at_a_press(visit: Visit, act: Callable[[], Answer], otherwise: str) -> HttpResponse:
    return (
        visit.follow(visit.submit(act)) if visit.request.method == "POST" else HttpResponseRedirect(otherwise)
    )


def _allow_sends(visit: Visit, count: int) -> None:
    now = clock.unix_time()
    if not allowances.take(
        visit.app.pk, "portal sends", now=now, until=now + 60, most=SENDS_A_MINUTE, count=count
    ):
        raise RateLimited(
            f"You can test or resend {SENDS_A_MINUTE} times a minute. Try again shortly", retry_after=60
        )


def _noted(visit: Visit, row: Subscription, message: str, *, secret: str = "") -> Answer:
    portal_history.note(visit.app.pk, message, subscription_id=row.pk)
    return Answer(message, visit.url("endpoint", row.pk), secret, row_id=row.pk)


def _with_secret(visit: Visit, answer: Answer) -> HttpResponse:
    row = reading.endpoint(visit, answer.row_id)
    if row.public_key or row.sign_mode == Subscription.SignMode.NONE:
        return visit.follow(answer)
    return visit.render(
        "secret",
        title="Your signing secret",
        answer=answer,
        endpoint=row,
        snippets=snippets.for_endpoint(row),
    )


def _endpoint_form(visit: Visit, form: EndpointFields, **context: Any) -> HttpResponse:
    form.types = list(reading.open_types(visit).only("code", "label"))
    return visit.render("endpoint_form", status=400 if form.errors else 200, form=form, **context)


def _ask(visit: Visit, form: OperationForm, title: str, button: str, **context: Any) -> HttpResponse:
    back, status = visit.url("endpoint", form.row.pk), 400 if form.errors else 200
    return visit.render("ask", status=status, form=form, title=title, button=button, back=back, **context)
