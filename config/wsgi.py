"""Pages go through all of Django's middleware. The API and the probes need none of it, and skip it."""

import os
from collections.abc import Iterable
from typing import Any

import django
from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler
from django.http import HttpRequest
from django.http.response import HttpResponseBase

PAGES = ("/admin", "/static/", "/api/docs")
PROBES = ("/healthz", "/readyz")


class ApiHandler(WSGIHandler):
    def load_middleware(self, is_async: bool = False) -> None:
        self._view_middleware = self._template_response_middleware = self._exception_middleware = []  # type: ignore[var-annotated]
        self._middleware_chain = convert_exception_to_response(self._respond)

    def _respond(self, request: HttpRequest) -> HttpResponseBase:
        if request.path not in PROBES:
            request.get_host()
        response = self._get_response(request)  # type: ignore[attr-defined]
        response["Content-Length"] = len(response.content)
        response["X-Content-Type-Options"] = "nosniff"
        return response


os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup(set_prefix=False)
_pages, _api = WSGIHandler(), ApiHandler()


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    return (_pages if environ["PATH_INFO"].startswith(PAGES) else _api)(environ, start_response)
