"""What came of one request."""

from enum import StrEnum, auto
from http.client import responses

import msgspec

EXCERPT_BYTES = 4096


class Fault(StrEnum):
    """Why a request got no HTTP status."""

    BLOCKED = auto()
    INVALID_URL = auto()
    NO_SUCH_HOST = auto()
    RESOLVER_DOWN = auto()
    UNTRUSTED_CERTIFICATE = auto()
    TLS = auto()
    CONNECTION = auto()
    TIMEOUT = auto()
    PROTOCOL = auto()
    TOKEN = auto()
    # It was pulled, and not acknowledged in time.
    UNACKNOWLEDGED = auto()
    # The request could not be made, and trying again would not help.
    TOO_LARGE = auto()
    LOCAL = auto()  # Our own side, such as running out of file descriptors or ports.


class Reply(msgspec.Struct, gc=False):
    """Has a status or a fault, never both. Its texts are safe to store and to show, but `content` is not."""

    status: int | None
    body: str = ""
    fault: Fault | None = None
    error: str = ""
    retry_after: float | None = None
    duration_ms: int = 0
    content: bytes = b""
    # For the log, as JSON: its headers unless it is a success, and the request that it answers.
    headers: str | None = None
    request: str | None = None


class Failure(Exception):
    """Carries a fault, and its cause in plain words, up to where the reply is made."""

    def __init__(self, fault: Fault, cause: str) -> None:
        super().__init__(cause)
        self.fault = fault


def status_text(status: int) -> str:
    """With the standard phrase, as the other side's own could hold anything."""
    return f"HTTP {status} {responses.get(status, '')}".rstrip()
