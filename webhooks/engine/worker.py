"""What Hooklane adds to a Celery worker that consumes its queue."""

import logging
import os
import resource
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gevent
from celery import concurrency
from django.db import Error as DatabaseError
from gevent import monkey

from webhooks.celery import BROKER_ERRORS, QUEUE, queue_named
from webhooks.conf import conf
from webhooks.db import UNAVAILABLE, borrowed_connection
from webhooks.engine import heartbeats, sweeping, transitions
from webhooks.engine.chores import CHORES, ChoreRunner
from webhooks.engine.rounds import Rounds
from webhooks.engine.waking import wake
from webhooks.models import Heartbeat
from webhooks.transport import client

logger = logging.getLogger("hooklane.worker")

# A lane holds a Celery slot while its requests hang. These keep room for dispatch and the sweep.
SPARE_SLOTS = 100


class Worker:
    def __init__(self, controller: Any) -> None:
        if concurrency.get_implementation(controller.pool_cls) is not concurrency.get_implementation(
            "gevent"
        ) or not monkey.is_module_patched("socket"):
            # Celery would only log an ordinary exception, and start anyway.
            raise SystemExit(
                f"The '{QUEUE}' queue needs a gevent worker: start it with --pool gevent -Q {QUEUE}"
            )
        self.name = f"{QUEUE}.{socket.gethostname()}.{os.getpid()}.{secrets.token_hex(3)}"
        self.rounds = Rounds(self.name)
        self.chores = ChoreRunner()
        controller.app.amqp.queues.select_add(queue_named(self.name))
        controller.concurrency = max(controller.concurrency, conf().concurrency + SPARE_SLOTS)
        _allow_open_files(4 * conf().concurrency)
        self._pulse = gevent.spawn(self._keep_pulse)

    def release_due(self) -> None:
        _in_batches(transitions.release_due)

    def sweep(self) -> None:
        try:
            _in_batches(sweeping.expire_leases)
        finally:
            self.release_due()
            self.rounds.countdowns.arm(sweeping.ticks_due_soon())
            for name in CHORES:
                self.chores.start(name)

    def stop(self) -> None:
        self.rounds.finish(timeout=conf().lease)
        self.chores.stop(timeout=conf().timeout)
        self._pulse.kill()
        with suppress(*UNAVAILABLE, *BROKER_ERRORS), borrowed_connection():
            heartbeats.forget(self.name)
        wake()

    def _keep_pulse(self) -> None:
        logger.info("worker ready", extra={"worker": self.name})
        wake()
        while True:
            # Any error, since a worker may start before the tables exist.
            with suppress(DatabaseError), borrowed_connection():
                heartbeats.beat(self.name, Heartbeat.Role.WORKER)
            client.close_idle()
            gevent.sleep(heartbeats.WORKER_INTERVAL.total_seconds())


def _in_batches(make_ready: Callable[[], int]) -> None:
    while make_ready() == transitions.BATCH:
        wake()
        # SQLite's calls never yield to other greenlets.
        gevent.sleep(0.001)
    wake()


def _allow_open_files(wanted: int) -> None:
    """The usual soft limit, 1,024, is less than one worker's connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
