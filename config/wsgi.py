"""Pages go through Django's own handler. The API and the probes need none of its middleware or signals,
which would cost a publish more than its SQL does. So their views give back their own database connection."""

import os
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIRequest
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.urls import resolve

from . import PACKAGE
from .runtime.gc_tuning import tune_collector

PAGES = ("/admin", "/static/", "/api/docs")
PROBES = ("/healthz", "/readyz")

os.environ.setdefault("DJANGO_SETTINGS_MODULE", f"{PACKAGE}.settings")
_pages = get_wsgi_application()
_resolve = lru_cache(maxsize=256)(resolve)
tune_collector()


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    if environ["PATH_INFO"].startswith(PAGES):
        return _pages(environ, start_response)
    request = WSGIRequest(environ)
    response: Any = _call_view(request)
    body = response.content
    headers = [*response.items(), ("Content-Length", str(len(body))), ("X-Content-Type-Options", "nosniff")]
    if response.status_code == 413 or _has_unread_body(request):
        # The server may hang up rather than read the rest, and the client must not send its next call here.
        headers.append(("Connection", "close"))
    start_response(f"{response.status_code} {response.reason_phrase}", headers)
    # A server writes a list in one piece, and streams anything else.
    return [b"" if environ["REQUEST_METHOD"] == "HEAD" else body]


def _has_unread_body(request: Any) -> bool:
    has_body = (
        request.META.get("CONTENT_LENGTH", "") not in ("", "0") or "HTTP_TRANSFER_ENCODING" in request.META
    )
    return has_body and not request._read_started


@convert_exception_to_response
def _call_view(request: HttpRequest) -> HttpResponseBase:
    if request.path not in PROBES:
        request.get_host()
    view, args, kwargs = _resolve(request.path_info)
    return view(request, *args, **kwargs)
