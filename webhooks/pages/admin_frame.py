"""What surrounds each of the admin's views."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.admin import AdminSite
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest
from django.template.response import TemplateResponse

from webhooks.pages import display

_PROBLEMS = {
    403: (
        "You can't open this page",
        "Your account lacks the right for it. An administrator can add you to a group.",
    ),
    404: ("There is no such page", "The address may be mistyped, or what it showed has been removed."),
}


def problem_page(
    site: AdminSite, request: HttpRequest, status: int, title: str, advice: str, *, back: str = ""
) -> TemplateResponse:
    request.current_app = site.name
    context = site.each_context(request) | {"title": title, "advice": advice, "back": back}
    return TemplateResponse(request, "hooklane/problem.html", context, status=status)


def framed(site: AdminSite, view: Callable[..., Any]) -> Callable[..., Any]:
    """Links are made for this operator's rights, and a refusal is a page of the admin."""

    @wraps(view)
    def respond(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        token = display.operator.set(request.user)
        try:
            try:
                response = view(request, *args, **kwargs)
            except (PermissionDenied, Http404) as error:
                status = 404 if isinstance(error, Http404) else 403
                response = problem_page(site, request, status, *_PROBLEMS[status])
            return response.render() if isinstance(response, TemplateResponse) else response
        finally:
            display.operator.reset(token)

    return respond
