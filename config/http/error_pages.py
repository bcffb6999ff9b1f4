"""Errors that arise before or outside a view, in the envelope of the API that the path belongs to."""

from collections.abc import Callable

from django.contrib import admin
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views import csrf, defaults

from openplatform.api import base as app_api
from webhooks.pages.admin_frame import problem_page
from webhooks.taskhooks.api import base as task_api

View = Callable[[HttpRequest], HttpResponse]


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        return _error(request, 400, "Host: this name is not in the setting ALLOWED_HOSTS")
    return _error(request, 400, "The request is malformed")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/admin/"):
        return defaults.page_not_found(request, exception)
    hint = "; API paths have no trailing slash" if request.path.endswith("/") else ""
    return _error(request, 404, f"There is nothing at {request.path[:200]}{hint}")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    if not request.path.startswith("/admin/"):
        return csrf.csrf_failure(request, reason)
    referer = request.headers.get("Referer", "")
    back = referer if url_has_allowed_host_and_scheme(referer, request.get_host()) else ""
    advice = f"The form was out of date, as after signing in again, or came from another site. {reason}"
    return problem_page(admin.site, request, 403, "Nothing was changed", advice, back=back).render()


def request_timeout(request: HttpRequest) -> HttpResponse:
    return _error(request, 408, "body: it stopped arriving, or came too slowly")


def server_error(request: HttpRequest) -> HttpResponse:
    if request.path.startswith("/admin/"):
        return defaults.server_error(request)
    return _error(request, 500, "Internal error")


def refuse_redirected_posts(get_response: View) -> View:
    """Middleware. Django redirects to HTTPS or a final slash with 301, which clients follow with a GET."""

    def respond(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if response.status_code == 301 and request.method not in ("GET", "HEAD"):
            return _error(request, 400, f"A {request.method} is not redirected to {response['Location']}")
        return response

    return respond


def _error(request: HttpRequest, status: int, message: str) -> HttpResponse:
    api = task_api if request.path.startswith("/api/v1/") else app_api
    return JsonResponse(api.error_envelope(status, message), status=status)
