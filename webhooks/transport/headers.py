"""The headers that a subscriber adds to its deliveries."""

import base64
import re
from collections.abc import Iterable, Mapping

MOST_HEADERS = 50
LONGEST_NAME = 128
LONGEST_VALUE = 8192
LARGEST_TOTAL = 16384

_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_VALUE = re.compile(r"[\t -~]*")
_FORBIDDEN = {
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "trailers",
    "transfer-encoding",
    "upgrade",
}


class InvalidHeader(ValueError):
    """Its message never quotes a value, which may be a credential."""


def clean_headers(headers: Mapping[str, str], *, reserved_prefixes: Iterable[str]) -> dict[str, str]:
    if len(headers) > MOST_HEADERS:
        raise InvalidHeader(f"at most {MOST_HEADERS} headers are allowed")
    reserved = ("webhook-", *reserved_prefixes)
    cleaned: dict[str, str] = {}
    for name, value in headers.items():
        check_name(name, reserved)
        if name.lower() in map(str.lower, cleaned):
            raise InvalidHeader(f"{name} is given twice; header names ignore letter case")
        try:
            cleaned[name] = clean_header_value(value)
        except InvalidHeader as error:
            raise InvalidHeader(f"the value of {name} {error}") from None
    if sum(len(name) + len(value) for name, value in cleaned.items()) > LARGEST_TOTAL:
        raise InvalidHeader(f"names and values must total at most {LARGEST_TOTAL} characters")
    return cleaned


def clean_header_value(value: object) -> str:
    if not isinstance(value, str):
        raise InvalidHeader("must be a string")
    if len(value) > LONGEST_VALUE:
        raise InvalidHeader(f"must be at most {LONGEST_VALUE} characters long")
    if not _VALUE.fullmatch(value):
        raise InvalidHeader("must hold only printable ASCII characters, with no line break")
    return value.strip()


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def check_name(name: str, reserved_prefixes: tuple[str, ...] = ()) -> None:
    if not _NAME.fullmatch(name):
        # A whole "Name: value" line pasted as the name must not have its value quoted back.
        start, colon, _ = name[:LONGEST_NAME].partition(":")
        raise InvalidHeader(f"{start + colon!a} is not a valid header name")
    if len(name) > LONGEST_NAME:
        raise InvalidHeader(f"the name {name[:32]}... must be at most {LONGEST_NAME} characters long")
    # CGI-style servers read X_Name as X-Name, so that spelling could pass for one of ours.
    folded = name.lower().replace("_", "-")
    if folded in _FORBIDDEN:
        raise InvalidHeader(f"{name} can't be set, as it controls how the request is sent")
    for prefix in reserved_prefixes:
        if folded.startswith(prefix.lower()):
            raise InvalidHeader(f"{name} can't be set, as names that start with {prefix} are reserved")
