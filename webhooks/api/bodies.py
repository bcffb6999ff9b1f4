"""Request and response bodies. A request's body is JSON, whatever its Content-Type says."""

from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse, UnreadablePostError
from rest_framework.request import Request

from webhooks import json_input
from webhooks.db.connections import release_connection
from webhooks.errors import Invalid, TooLarge

MAX_REQUEST_BYTES = 64 * 1024

_ENCODER = msgspec.json.Encoder(enc_hook=str)
_OBJECT = msgspec.json.Decoder(dict[str, Any])


def read_text(request: Request, *, limit: int = MAX_REQUEST_BYTES) -> str:
    release_connection()
    raw = _read(request._request, limit)
    if raw is None or len(raw) > limit:
        raise TooLarge(f"body: larger than the limit of {limit:,} bytes")
    return json_input.text_of(raw)


def read_object(request: Request) -> dict[str, Any]:
    """An empty body is an empty object."""
    text = read_text(request).strip() or "{}"
    body: dict[str, Any] = json_input.decode(_OBJECT, text)
    json_input.check_depth(text.encode(), name="body")
    json_input.check_text(body, name="")
    return body


def _read(request: HttpRequest, limit: int) -> bytes | None:
    length = request.META.get("CONTENT_LENGTH") or ""
    try:
        if length.isdecimal():
            return request.read() if int(length) <= limit else None
        # Django takes a body without a length for empty. The server has already undone the chunking.
        request._stream = request.META.get("wsgi.input", request._stream)
        return request.read(limit + 1)
    except (OSError, UnreadablePostError):
        raise Invalid("body: the connection broke before it was complete") from None


class JsonResponse(HttpResponse):
    """DRF's own response would negotiate, and go through Django's template machinery, to the same end."""

    def __init__(self, data: Any, status: int = 200, headers: dict[str, str] | None = None) -> None:
        body = b"" if data is None else _ENCODER.encode(data)
        super().__init__(body, "application/json", status, headers=headers)
