"""Request and response bodies. A request's body is JSON, whatever its Content-Type says."""

import zlib
from typing import Any

import msgspec
from django.http import HttpResponse, UnreadablePostError
from rest_framework.request import Request

from webhooks import exact_json, json_input
from webhooks.db.connections import release_connection
from webhooks.errors import Invalid, InvalidJson, TooLarge

MAX_REQUEST_BYTES = 64 * 1024
# Each costs a copy of the rest of the body.
MAX_GZIP_MEMBERS = 32

_ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
_OBJECT = msgspec.json.Decoder(dict[str, Any], float_hook=exact_json.number)


class UnsupportedEncoding(Invalid):
    status = 415


def has_body(request: Request) -> bool:
    headers = request.META
    return headers.get("CONTENT_LENGTH", "") not in ("", "0") or "HTTP_TRANSFER_ENCODING" in headers


def read_text(request: Request, *, limit: int = MAX_REQUEST_BYTES) -> str:
    """The limit is on the decoded size."""
    release_connection()
    encoding = request.META.get("HTTP_CONTENT_ENCODING", "").strip().lower()
    if encoding in ("", "identity"):
        raw = _read(request, limit)
    elif encoding in ("gzip", "x-gzip"):
        # What doesn't compress grows a little.
        packed = _read(request, limit + limit // 100 + 1024)
        raw = packed and _gunzip(packed, limit)
    else:
        raise UnsupportedEncoding("Content-Encoding", f"{encoding[:100]} is not supported; use gzip, or none")
    if raw is None:
        raise TooLarge("body", f"larger than the limit of {limit:,} bytes")
    return json_input.text_of(raw)


def read_object(request: Request) -> dict[str, Any]:
    """An empty body is an empty object."""
    text = read_text(request).strip() or "{}"
    body: dict[str, Any] = json_input.decode(_OBJECT, text)
    json_input.check_depth(text.encode(), name="body")
    json_input.check_text(body, name="")
    return body


def _read(request: Request, limit: int) -> bytes | None:
    """None past the limit."""
    environ = request.META
    length = environ.get("CONTENT_LENGTH") or ""
    try:
        if length.isdecimal():
            return request.read() if int(length) <= limit else None
        raw = request.read(limit + 1)
        # Under WSGI, Django takes a body without a length for empty. The server has undone the chunking.
        if not raw and "wsgi.input" in environ:
            raw = environ["wsgi.input"].read(limit + 1)
    except (OSError, UnreadablePostError):
        raise Invalid("body", "the connection broke before it was complete") from None
    return raw if len(raw) <= limit else None


def _gunzip(packed: bytes, limit: int) -> bytes | None:
    """None past the limit, where it stops unpacking."""
    raw = b""
    for _ in range(MAX_GZIP_MEMBERS):
        member = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
        try:
            raw += member.decompress(packed, limit + 1 - len(raw))
        except zlib.error:
            raise InvalidJson("body", "not valid gzip, though Content-Encoding says so") from None
        if len(raw) > limit:
            return None
        if not member.eof:
            raise InvalidJson("body", "the gzip stream is cut short")
        if not (packed := member.unused_data):
            return raw
    raise InvalidJson("body", f"more than {MAX_GZIP_MEMBERS} gzip members; compress it in one piece")


class JsonResponse(HttpResponse):
    """DRF's own response would negotiate, and go through Django's template machinery, to the same end."""

    def __init__(self, data: Any, status: int = 200, headers: dict[str, str] | None = None) -> None:
        body = b"" if data is None else _ENCODER.encode(data)
        super().__init__(body, "application/json", status, headers=headers)
