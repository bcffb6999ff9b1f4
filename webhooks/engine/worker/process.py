"""What Hooklane adds to a Celery worker that consumes its queue."""

import logging
import os
import resource
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress

import gevent
from django.db import Error as DatabaseError

from webhooks.broker.app import BROKER_ERRORS, QUEUE
from webhooks.broker.waking import wake
from webhooks.conf import conf
from webhooks.db.connections import UNAVAILABLE, borrowed_connection
from webhooks.engine import transitions
from webhooks.engine.maintenance import sweep
from webhooks.engine.monitoring import heartbeats, status
from webhooks.engine.worker.chores import ChoreRunner
from webhooks.engine.worker.countdowns import ticks_due_soon
from webhooks.engine.worker.rounds import Rounds
from webhooks.models import Heartbeat
from webhooks.transport import client, oauth

logger = logging.getLogger("hooklane.worker")


class Worker:
    def __init__(self) -> None:
        self.name = f"{QUEUE}.{socket.gethostname()}.{os.getpid()}.{secrets.token_hex(3)}"
        self.rounds = Rounds(self.name)
        self.chores = ChoreRunner()
        _allow_open_files(2 * client.IDLE_FOR_A_REQUEST * conf().concurrency)
        self._next_sweep_at = 0.0
        self._pulse = gevent.spawn(self._keep_pulse)

    def release_due(self) -> None:
        _in_batches(transitions.release_due)

    def sweep(self) -> None:
        if time.monotonic() < self._next_sweep_at:
            return
        self._next_sweep_at = time.monotonic() + conf().sweep_interval / 2
        try:
            heartbeats.note_beat()
            _in_batches(sweep.expire_leases)
        finally:
            self.release_due()
            self.rounds.look_back()
            self.rounds.countdowns.arm(ticks_due_soon())
            self.chores.start_all()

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
        has_checked_keys = False
        while True:
            # Any error, since a worker may start before the tables exist.
            with suppress(DatabaseError), borrowed_connection():
                heartbeats.beat(self.name, Heartbeat.Role.WORKER, proxy_is_failing=client.proxy_is_failing())
                if not has_checked_keys and status.lacks_a_key():
                    logger.error("WEBHOOK_ENCRYPTION_KEYS lacks a key, so some endpoints get nothing")
                has_checked_keys = True
            client.close_idle()
            oauth.forget_spent()
            gevent.sleep(heartbeats.WORKER_INTERVAL.total_seconds())


def _in_batches(make_ready: Callable[[], int]) -> None:
    while count := make_ready():
        wake()
        if count < transitions.BATCH:
            break
        # SQLite's calls never yield to other greenlets.
        gevent.sleep(0.001)


def _allow_open_files(wanted: int) -> None:
    """The usual soft limit, 1,024, is less than one worker's connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
