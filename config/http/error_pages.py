"""Errors that arise before or outside a view, in the envelope of the API that the path belongs to."""

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views import defaults

from openplatform.api import base as app_api
from webhooks.taskhooks.api import base as task_api


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        return _error(request, 400, "Host: this name is not in the setting ALLOWED_HOSTS")
    return _error(request, 400, "The request is malformed")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/admin/"):
        return defaults.page_not_found(request, exception)
    hint = "; API paths have no trailing slash" if request.path.endswith("/") else ""
    return _error(request, 404, f"There is nothing at {request.path[:200]}{hint}")


def server_error(request: HttpRequest) -> HttpResponse:
    if request.path.startswith("/admin/"):
        return defaults.server_error(request)
    return _error(request, 500, "Internal error")


def _error(request: HttpRequest, status: int, message: str) -> HttpResponse:
    api = task_api if request.path.startswith("/api/v1/") else app_api
    return JsonResponse(api.error_envelope(status, message), status=status)
