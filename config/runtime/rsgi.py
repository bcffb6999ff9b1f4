"""What each of granian's workers runs.

It uses granian's own interface, RSGI. Its WSGI hides the client's port, passes a body that was cut short
for a whole one, and lets a client's `X_Forwarded_For` replace the proxy's `X-Forwarded-For`.
"""

import sys
from functools import lru_cache
from typing import Any

from granian.rsgi.types import RSGIReadError, Scope

from . import calls

_SHARED = {
    "SCRIPT_NAME": "",
    "wsgi.version": (1, 0),
    "wsgi.errors": sys.stderr,
    "wsgi.multithread": True,
    "wsgi.multiprocess": True,
    "wsgi.run_once": False,
}
_UNPREFIXED = {"content-type": "CONTENT_TYPE", "content-length": "CONTENT_LENGTH"}


def application(scope: Scope, protocol: Any) -> None:
    reader = protocol.reader()

    def receive(_wanted: int) -> tuple[bytes, bool]:
        try:
            return reader.read()
        except RSGIReadError:
            raise ConnectionError("the body was cut short") from None

    peer = _host_and_port(scope.client)
    status, headers, content = calls.answer(_environ(scope, peer[0]), peer, receive)
    protocol.write_bytes(int(status[:3]), headers, content)


def _environ(scope: Scope, client: str) -> dict[str, Any]:
    host, port = _host_and_port(scope.server)
    environ = _SHARED | {
        "REQUEST_METHOD": scope.method,
        "PATH_INFO": scope.path.encode().decode("latin-1"),
        "QUERY_STRING": scope.query_string.encode().decode("latin-1"),
        "SERVER_PROTOCOL": f"HTTP/{scope.http_version}",
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "REMOTE_ADDR": client,
        "wsgi.url_scheme": scope.scheme,
    }
    headers: Any = scope.headers
    for name in headers:
        if "_" not in name:
            key = _UNPREFIXED.get(name) or f"HTTP_{name.upper().replace('-', '_')}"
            environ[key] = ",".join(headers.get_all(name))
    return environ


@lru_cache(maxsize=1024)
def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]").partition("%")[0], int(port)
