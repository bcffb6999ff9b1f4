"""Deadlines for the connections of a web server, and room for new ones.

Neither granian nor gevent's server can end a stalled upload, or give up an idle connection for a new one.
So this finds their sockets among the process's files and shuts them down, which each server takes for a
client that has left.
"""

import logging
import os
import resource
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from django.conf import settings
from gevent.monkey import get_original

logger = logging.getLogger("hooklane.web")

# A client's address and port.
Peer = tuple[str, int]

OPEN_FILES = 10_000
# Under granian, each upload that is waited for holds a thread.
MAX_WAITING_UPLOADS = 100
# When room is short, a client that has kept us waiting for this long may lose its connection.
CROWDED_SECONDS = 1
TICK_SECONDS = 0.25
# Finding the sockets costs system calls, so unless something is urgent it is done this often in a timeout.
LOOKS_PER_IDLE_TIMEOUT = 15

# gevent's own would make every socket that it is given non-blocking.
_Socket = get_original("socket", "socket")


@dataclass(slots=True)
class Wait:
    """For a client's next request, or for more of its body."""

    since: float
    was_cut: bool = False


class ConnectionWatch:
    def __init__(self) -> None:
        self._open_files = _allow_open_files()
        # The other half is for the database, the broker and, in `serve`, the receivers.
        self.capacity = min(self._open_files, OPEN_FILES) // 2
        # None while it is the client who waits.
        self.waits: dict[Peer, Wait | None] = {}
        self.uploads: dict[Peer, Wait] = {}

    def start(self, port: int) -> None:
        threading.Thread(target=self._watch, args=[port], name="connections", daemon=True).start()

    def _watch(self, port: int) -> None:
        next_look = 0.0
        while True:
            time.sleep(TICK_SECONDS)
            if time.monotonic() > next_look or self._late_uploads() or len(self._files()) >= self.capacity:
                self._cut_the_late(port)
                next_look = time.monotonic() + settings.WEB_IDLE_TIMEOUT / LOOKS_PER_IDLE_TIMEOUT

    def _late_uploads(self) -> list[Peer]:
        uploads = self.uploads.copy()
        patience = CROWDED_SECONDS if len(uploads) > MAX_WAITING_UPLOADS else settings.WEB_BODY_TIMEOUT
        return [peer for peer, wait in uploads.items() if time.monotonic() - wait.since > patience]

    def _cut_the_late(self, port: int) -> None:
        known = list(self.waits)
        files = {peer: number for number in self._files() if (peer := _peer_of(number, port))}
        for peer in known:
            if peer not in files:
                del self.waits[peer]
        now = time.monotonic()
        waits = {peer: wait for peer in files if (wait := self.waits.setdefault(peer, Wait(now)))}
        longest_first = sorted(waits, key=lambda peer: waits[peer].since)
        late = {peer for peer in waits if now - waits[peer].since > settings.WEB_IDLE_TIMEOUT}
        late.update(self._late_uploads())
        if len(files) >= self.capacity:
            excess = longest_first[: len(files) - self.capacity // 2]
            if evicted := [peer for peer in excess if now - waits[peer].since > CROWDED_SECONDS]:
                logger.warning(
                    "%d connections are open, so %d silent ones are closed", len(files), len(evicted)
                )
                late.update(evicted)
        for peer in late & waits.keys():
            if self.waits[peer] is waits[peer]:
                waits[peer].was_cut = True
                # An upload is still told why.
                _shut_down(files[peer], peer, socket.SHUT_RD if peer in self.uploads else socket.SHUT_RDWR)

    def _files(self) -> Sequence[int]:
        try:
            return [int(name) for name in os.listdir("/dev/fd")]
        except OSError:
            # Listing them takes one more, so all are in use.
            return range(self._open_files)


def _peer_of(number: int, port: int) -> Peer | None:
    with suppress(OSError), _borrowed(number) as link:
        if link.family in (socket.AF_INET, socket.AF_INET6) and link.getsockname()[1] == port:
            return link.getpeername()[:2]
    return None


def _shut_down(number: int, peer: Peer, how: int) -> None:
    with suppress(OSError), _borrowed(number) as link:
        # The server may have closed it since, and the number gone to another.
        if link.getpeername()[:2] == peer:
            link.shutdown(how)


@contextmanager
def _borrowed(number: int) -> Iterator[socket.socket]:
    link = _Socket(fileno=number)
    try:
        yield link
    finally:
        link.detach()


def _allow_open_files() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = max(soft, min(hard, OPEN_FILES))
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed
