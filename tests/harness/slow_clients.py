"""Clients that connect to a stack's web server and then keep it waiting."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from tests.harness.ports import LOOPBACK, allow_many_sockets
from tests.harness.stack import Stack
from tests.harness.waiting import PATIENCE

SILENCE = b""
HALF_A_HEAD = b"GET /healthz HTTP/1.1\r\nHost: local"
ONE_CALL = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
# It needs no key: Django reads the form to look for its CSRF token.
HALF_A_LOGIN = (
    b"POST /admin/login/ HTTP/1.1\r\nHost: localhost\r\nCookie: csrftoken=" + b"a" * 32 + b"\r\n"
    b"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 1000\r\n\r\nusername="
)


def publish_head(stack: Stack, framing: str = "Content-Length: 1000") -> bytes:
    lines = ["POST /api/events HTTP/1.1", "Host: localhost", f"Authorization: Bearer {stack.key}", framing]
    return "\r\n".join([*lines, "", ""]).encode()


@contextmanager
def connections(stack: Stack, openings: list[bytes]) -> Iterator[list[socket.socket]]:
    """One for each of `openings`, which is all that it sends."""
    allow_many_sockets()
    with ExitStack() as opened:
        links = []
        for opening in openings:
            link = socket.create_connection((LOOPBACK, urlsplit(stack.url).port), PATIENCE)
            links.append(opened.enter_context(link))
            link.sendall(opening)
        yield links


def read_until_closed(link: socket.socket) -> bytes:
    with link.makefile("rb") as stream:
        return stream.read()
