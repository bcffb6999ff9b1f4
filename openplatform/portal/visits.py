"""What every page shares: its link, its headers, and how a form is taken.

The link is in the path, and there are no cookies. So the portal works in another site's frame, and two tabs
cannot mix. A form proves that it came from one of the link's own pages with a signed token.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar
from urllib.parse import urlencode

from django.contrib.auth.decorators import login_not_required
from django.core.signing import BadSignature, Signer
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.clickjacking import xframe_options_exempt
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables

from openplatform.access import portal_links
from openplatform.models import PortalLink
from openplatform.portal import assets
from webhooks import json_input
from webhooks.access import Caller
from webhooks.conf import conf
from webhooks.db.connections import UNAVAILABLE
from webhooks.errors import Forbidden, NotFound, Refusal
from webhooks.pages import once
from webhooks.pages.deliveries import for_customers
from webhooks.pages.forms import OperationForm, worded
from webhooks.transport.urls import origin
from webhooks.validation import MAX_ID

logger = logging.getLogger("hooklane.portal")

M = TypeVar("M", bound=Model)

TABS = {
    "endpoints": "Endpoints",
    "events": "Events",
    "deliveries": "Deliveries",
    "catalogue": "Event types",
    "tasks": "Tasks",
    "notices": "Notices",
    "usage": "Usage",
}
_REOPEN = "Open this page again from your account."


class Visit:
    def __init__(self, request: HttpRequest, token: str, link: PortalLink, caller: Caller, tab: str) -> None:
        self.request, self.link, self.caller, self.app = request, link, caller, link.app
        self._token, self._tab = token, tab
        self._signer = Signer(salt=link.digest)

    def url(self, page: str, *args: Any, **query: Any) -> str:
        path = reverse(f"openplatform:portal:{page}", args=[self._token, *args])
        return f"{path}?{urlencode(query)}" if query else path

    def one(self, rows: QuerySet[M], what: str, pk: int) -> M:
        row = rows.filter(pk=pk).first() if pk <= MAX_ID else None
        if row is None:
            raise NotFound(f"There is no such {what}. It may have been deleted")
        return row

    def render(self, template: str, *, status: int = 200, **context: Any) -> HttpResponse:
        common = {
            "app": self.app,
            "token": self._token,
            "may_change": not self.link.read_only,
            "return_url": self.link.return_url,
            "tabs": [(label, self.url(page), page == self._tab) for page, label in TABS.items()],
            "once": self._signer.sign(once.new_token()),
        }
        with suppress(BadSignature):
            common["done"] = self._signer.unsign_object(self.request.GET.get("done", ""))
        return _page(template, status, **common | context)

    def submit(self, act: Callable[[], once.Answer]) -> once.Answer:
        return once.run_once(self.request, act)

    def follow(self, answer: once.Answer) -> HttpResponse:
        joint = "&" if "?" in answer.next_url else "?"
        told = urlencode({"done": self._signer.sign_object(answer.message)})
        return HttpResponseRedirect(answer.next_url + joint + told, status=303)

    def take(self, form: OperationForm, act: Callable[..., once.Answer]) -> once.Answer | None:
        """Acts on a valid form's arguments. Otherwise the form has its errors."""
        try:
            return once.take(self.request, form, lambda: act(**form.arguments()))
        except Refusal as refusal:
            form.show_refusal(refusal)
            return None

    def check_may_post(self) -> None:
        headers, own = self.request.headers, self.request.get_host()
        # Without a Referer, a browser gives even our own forms the origin "null".
        is_foreign = headers.get("Origin", "null") != "null" and headers["Origin"].partition("://")[2] != own
        try:
            self._signer.unsign(self.request.POST.get("once", ""))
        except BadSignature:
            is_foreign = True
        if is_foreign or headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
            raise Forbidden("This form did not come from the portal, so nothing was changed")


def page(tab: str, *, changes: bool = False) -> Callable[[Callable[..., HttpResponse]], Any]:
    """Makes a view of a function that takes a Visit. Only one that `changes` takes a POST."""

    def decorate(show: Callable[..., HttpResponse]) -> Any:
        @login_not_required
        @csrf_exempt
        @xframe_options_exempt
        @never_cache
        @sensitive_post_parameters()
        @sensitive_variables()
        @wraps(show)
        def view(request: HttpRequest, token: str, **arguments: Any) -> HttpResponse:
            # Django logs the path of each failure.
            request.path = request.path_info = request.META["PATH_INFO"] = portal_links.TOKEN_FORMAT.sub(
                "***", request.path
            )
            try:
                with timezone.override("UTC"):
                    response = _answer(request, token, tab, changes, lambda visit: show(visit, **arguments))
            except UNAVAILABLE as error:
                logger.warning("the database is unavailable: %s", error)
                response = _problem(503, "This page is unavailable", "Try again in a moment.")
            for name, value in _headers().items():
                response[name] = value
            return response

        return view

    return decorate


def _answer(
    request: HttpRequest, token: str, tab: str, changes: bool, show: Callable[[Visit], HttpResponse]
) -> HttpResponse:
    if (link := portal_links.find(token)) is None:
        return _problem(404, "This link does not work", _REOPEN)
    if (caller := portal_links.caller_of(link)) is None:
        return _problem(410, "This link has expired", _REOPEN, return_url=link.return_url)
    visit = Visit(request, token, link, caller, tab)
    try:
        if changes and link.read_only:
            raise Forbidden("This link is read-only")
        if request.method not in ("GET", "HEAD"):
            if not changes or request.method != "POST":
                raise Forbidden("This page changes nothing")
            visit.check_may_post()
        json_input.check_text(request.GET.dict(), name="the address")
        return show(visit)
    except Refusal as refusal:
        title = "Not found" if refusal.status == 404 else "That was not done"
        return visit.render(
            "problem", status=refusal.status, title=title, advice=f"{for_customers(worded(refusal))}."
        )


@page("endpoints")
def elsewhere(visit: Visit, rest: str) -> HttpResponse:
    if not rest:
        return HttpResponseRedirect(visit.url("endpoints"))
    raise NotFound("There is no such page")


def _problem(status: int, title: str, advice: str, **context: Any) -> HttpResponse:
    response = _page("problem", status, title=title, advice=advice, **context)
    # A page that keeps itself up to date would otherwise go stale without a word.
    if status != 503:
        response["HX-Refresh"] = "true"
    return response


def _page(template: str, status: int, /, **context: Any) -> HttpResponse:
    common = {"brand": conf().portal, "assets": assets.urls()}
    return HttpResponse(render_to_string(f"hooklane/portal/{template}.html", common | context), status=status)


def _headers() -> dict[str, str]:
    portal = conf().portal
    logo = origin(portal.logo_url) if portal.logo_url.startswith("http") else ""
    policy = (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; form-action 'self'; "
        f"base-uri 'none'; img-src 'self' data: {logo}".rstrip()
        + "; frame-ancestors "
        + (" ".join(portal.frame_ancestors) or "'none'")
    )
    return {
        "Content-Security-Policy": policy,
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "X-Robots-Tag": "noindex",
    }
