"""A local receiver that prints each delivery, and whether its signature is valid."""

from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from webhooks.transport.signing import Scheme, verify
from webhooks.wording import printable

SHOWN_CHARACTERS = 2000
MAX_BODY_BYTES = 2 * 2**20


class Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(
        self, port: int, *, secret: str | None, write: Callable[[str], Any], scheme: Scheme | None = None
    ) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.secret = secret
        self.scheme = scheme
        self.write = write

    def status_for(self, headers: Mapping[str, str]) -> int:
        return 200

    def receive(self, path: str, headers: Mapping[str, str], body: bytes) -> int:
        if self.secret is None:
            status, verdict = self.status_for(headers), "signature not checked (no --secret)"
        elif verify(headers, body, self.secret, self.scheme):
            status, verdict = self.status_for(headers), "signature valid"
        else:
            status, verdict = 401, "signature INVALID"
        self.write(described(f"POST {path}", headers, body, f"{verdict} -> {status}"))
        return status


def described(heading: str, headers: Mapping[str, str], body: bytes, outcome: str) -> str:
    about = [
        f"{name}: {value}" for name, value in headers.items() if name.lower().endswith(("-event", "-attempt"))
    ]
    text = body.decode(errors="replace")
    shown = text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}… ({len(body):,} bytes)"
    return "\n".join(map(printable, ["  ".join([heading, *about, outcome]), f"  {shown}"]))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Listener

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            self.send_error(413 if length.isdecimal() else 411)
            return
        self.send_response(self.server.receive(self.path, dict(self.headers), self.rfile.read(int(length))))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
