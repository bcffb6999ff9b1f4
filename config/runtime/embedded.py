"""Web, worker and beat in one gevent process."""

import fcntl
import logging
import secrets
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gevent
from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import transaction
from gevent.event import Event
from gevent.pool import Pool
from gevent.pywsgi import WSGIHandler, WSGIServer

from openplatform.access.keys import create_key
from webhooks.broker.app import app
from webhooks.db.connections import borrowed_connection

from ..env import environment
from . import auto_migrate, calls, processes

PIECE_BYTES = 16 * 1024
WEB_STOP_SECONDS = 2


class _Handler(WSGIHandler):
    def handle(self) -> None:
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        super().handle()

    def start_response(self, status: str, headers: Any, exc_info: Any = None) -> Any:
        # Otherwise a client would go on calling until its last call is cut off.
        parting = [] if self.server.started else [("Connection", "close")]
        return super().start_response(status, [*headers, *parting], exc_info)

    def handle_error(self, kind: Any, error: Any, traceback: Any) -> None:
        # A call that the stop cuts off may have been committed, so it gets no answer, in place of a 500.
        if isinstance(error, gevent.GreenletExit):
            self.close_connection = True
        else:
            super().handle_error(kind, error, traceback)

    def get_environ(self) -> Any:
        # For `Connection: upgrade`, gevent would give the bare socket.
        return super().get_environ() | {"wsgi.input": self.wsgi_input}


def _application(environ: dict[str, Any], start_response: Any) -> list[bytes]:
    stream = environ["wsgi.input"]

    def receive(wanted: int) -> tuple[bytes, bool]:
        size = min(wanted, PIECE_BYTES)
        piece = stream.read(size)
        return piece, len(piece) < size

    peer = environ["REMOTE_ADDR"], int(environ["REMOTE_PORT"])
    status, headers, content = calls.answer(environ, peer, receive)
    start_response(status, headers)
    return [content]


class EmbeddedService:
    def __init__(self, host: str, port: int) -> None:
        self.web = WSGIServer(
            (host, port),
            _application,
            spawn=Pool(calls.watch.capacity),
            handler_class=_Handler,
            backlog=1024,
            log=None,
            error_log=logging.getLogger("hooklane.web"),
        )
        self._stop = Event()

    @property
    def url(self) -> str:
        host, port = self.web.address[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    @contextmanager
    def prepared(self) -> Iterator[list[str]]:
        """Takes the data folder and the port, and migrates. Gives the lines that a first start shows once."""
        with _data_dir_held():
            try:
                self.web.init_socket()
            except (OSError, OverflowError) as error:
                raise CommandError(f"cannot listen on {self.url}: {error}") from None
            auto_migrate.migrate()
            with borrowed_connection():
                yield _first_credentials()

    def stop(self) -> None:
        self._stop.set()

    def run(self) -> None:
        """Until `stop`, SIGTERM or SIGINT. Requests in flight are finished and recorded first."""
        for number in (signal.SIGTERM, signal.SIGINT):
            gevent.signal_handler(number, self.stop)
        worker = app.WorkController(**processes.WORKER_OPTIONS)
        parts: list[Any] = [gevent.spawn(worker.start), gevent.spawn(processes.run_beat)]
        self.web.start()
        calls.watch.start(self.web.server_port)
        gevent.wait([self._stop, *parts], count=1)
        self.web.stop(timeout=WEB_STOP_SECONDS)
        parts[1].kill()
        worker.stop()
        if not self._stop.is_set():
            raise CommandError("the worker or beat stopped by itself; see the log above")


@contextmanager
def _data_dir_held() -> Iterator[None]:
    if not settings.EMBEDDED:
        yield
        return
    with (environment.data_dir() / "serve.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandError(f"another `serve` holds the DATA_DIR {environment.data_dir()}") from None
        yield


def _first_credentials() -> list[str]:
    if User.objects.exists():
        return []
    password = secrets.token_urlsafe(15)
    with transaction.atomic():
        User.objects.create_superuser("admin", password=password)
        _, key = create_key(app=None, name="First key")
    return ["These are shown only once:", f"  Admin login:  admin / {password}", f"  Platform key: {key}"]
