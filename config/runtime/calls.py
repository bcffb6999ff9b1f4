"""What `web` and `serve` both do around the application, so that a slow client delays only itself."""

import queue
import sys
import time
from collections.abc import Callable
from typing import Any

from django.core.handlers.wsgi import WSGIRequest

from ..http import error_pages
from ..wsgi import application, send
from .connections import ConnectionWatch, Peer, Wait
from .gc_tuning import collect_after

# Calls that are worked on at once. More than there are cores: most wait for a commit that they share.
TURNS = 32
# A body that comes more slowly falls behind, until it is WEB_BODY_TIMEOUT behind.
SLOWEST_BYTES_A_SECOND = 4096

# Waits for more of a body, never for more bytes than are asked for, and says whether that was the last.
# A broken connection raises OSError.
Receive = Callable[[int], tuple[bytes, bool]]
Answer = tuple[str, list[tuple[str, str]], bytes]

watch = ConnectionWatch()

# A semaphore that, unlike threading's, runs no Python code.
_turns: queue.SimpleQueue[None] = queue.SimpleQueue()
for _ in range(TURNS):
    _turns.put(None)


def answer(environ: dict[str, Any], peer: Peer, receive: Receive) -> Answer:
    body = environ["wsgi.input"] = _Body(environ, peer, receive)
    watch.waits[peer] = None
    # Liveness must not wait behind calls that wait for the database.
    takes_turn = environ["PATH_INFO"] != "/healthz"
    if takes_turn:
        _turns.get()
    try:
        status, headers, content = _run(application, environ)
        if body.timed_out:
            status, headers, content = _run(_refuse_as_too_slow, environ)
    finally:
        if takes_turn:
            _turns.put(None)
        watch.waits[peer] = Wait(time.monotonic())
        body.close()
    if not body.is_complete:
        # The server may hang up rather than read the rest, and the client must not send its next call here.
        headers.append(("Connection", "close"))
    collect_after(body.received)
    return status, headers, content


def _run(app: Callable[..., Any], environ: dict[str, Any]) -> Answer:
    """Takes the whole response, so that a client that doesn't read it holds no turn."""
    head: list[Any] = []
    parts = app(environ, lambda *given: head.extend(given))
    try:
        return head[0], head[1], b"".join(parts)
    finally:
        if hasattr(parts, "close"):
            parts.close()


def _refuse_as_too_slow(environ: dict[str, Any], start_response: Any) -> list[bytes]:
    request = WSGIRequest(environ)
    return send(request, error_pages.request_timeout(request), start_response)


class _Body:
    """Gives up its call's turn while it waits for the client, which `watch` ends at the deadline."""

    def __init__(self, environ: dict[str, Any], peer: Peer, receive: Receive) -> None:
        self._peer = peer
        self._receive = receive
        self._rest = b""
        self._seconds_behind = 0.0
        self._length = None if "HTTP_TRANSFER_ENCODING" in environ else int(environ.get("CONTENT_LENGTH", 0))
        self.received = 0
        self.is_complete = self._length == 0
        self.timed_out = False

    def read(self, size: int | None = -1) -> bytes:
        wanted = sys.maxsize if size is None or size < 0 else size
        pieces, held = [self._rest], len(self._rest)
        _turns.put(None)
        try:
            while held < wanted and not self.is_complete:
                pieces.append(self._next_piece(wanted - held))
                held += len(pieces[-1])
        finally:
            _turns.get()
        data = b"".join(pieces)
        self._rest = data[wanted:]
        return data[:wanted]

    def readline(self, size: int | None = -1) -> bytes:
        line, end, rest = self.read(size).partition(b"\n")
        self._rest = rest + self._rest
        return line + end

    def close(self) -> None:
        """DRF's view and request refer to each other, and would keep the server's buffer until collected."""
        del self._receive, self._rest

    def _next_piece(self, wanted: int) -> bytes:
        since = time.monotonic() - self._seconds_behind
        wait = watch.waits[self._peer] = watch.uploads[self._peer] = Wait(since)
        try:
            piece, is_last = self._receive(wanted)
        except OSError:
            self.timed_out = wait.was_cut
            raise
        finally:
            watch.waits[self._peer] = None
            watch.uploads.pop(self._peer, None)
        self._seconds_behind = max(0, time.monotonic() - since - len(piece) / SLOWEST_BYTES_A_SECOND)
        self.received += len(piece)
        self.is_complete = is_last or self.received == self._length
        return piece
