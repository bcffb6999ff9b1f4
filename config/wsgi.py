"""The API's own routes, the probes and the metrics need none of Django's middleware or signals, which would
cost a publish more than its SQL does. So their views give back their own database connection. Every other
path goes through Django's own handler."""

import os
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from django.core.handlers.exception import response_for_exception
from django.core.handlers.wsgi import WSGIRequest
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse
from django.urls import Resolver404, ResolverMatch, resolve

from . import PACKAGE
from .runtime.gc_tuning import tune_collector

API_NAMESPACES = ("webhooks", "openplatform")
API_PREFIXES = ("/api/", "/a2a/")
# Orchestrators and Prometheus call these by a pod's address.
FOR_ANY_HOST = ("/healthz", "/readyz", "/metrics")
SCHEMA = "/api/schema"

os.environ.setdefault("DJANGO_SETTINGS_MODULE", f"{PACKAGE}.settings")
_with_middleware = get_wsgi_application()
tune_collector()


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    # A copy, since a request rewrites the path in it.
    request = WSGIRequest(environ.copy())
    route = _short_cut(request.path_info)
    if route is None:
        return _with_middleware(environ, start_response)
    try:
        if request.path_info not in FOR_ANY_HOST:
            _check_host(environ.get("HTTP_HOST", environ["SERVER_NAME"]))
        response = route.func(request, *route.args, **route.kwargs)
    except Exception as error:
        response = response_for_exception(request, error)
    return send(request, response, start_response)


def send(request: HttpRequest, response: HttpResponse, start_response: Any) -> list[bytes]:
    body = response.content
    headers = [*response.items(), ("Content-Length", str(len(body))), ("X-Content-Type-Options", "nosniff")]
    start_response(f"{response.status_code} {response.reason_phrase}", headers)
    return [b"" if request.method == "HEAD" else body]


@lru_cache(maxsize=256)
def _short_cut(path: str) -> ResolverMatch | None:
    try:
        route = resolve(path)
    except Resolver404:
        return None
    is_api = route.namespace in API_NAMESPACES and path.startswith(API_PREFIXES)
    return route if is_api or path in (*FOR_ANY_HOST, SCHEMA) else None


@lru_cache(maxsize=256)
def _check_host(host: str) -> None:
    request = HttpRequest()
    request.META["HTTP_HOST"] = host
    request.get_host()
