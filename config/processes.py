"""The parts that both `serve` and the Procfile run."""

import logging
import time
from contextlib import nullcontext
from typing import Any

from celery.beat import Service
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from django.core.management import call_command
from django.db import connection
from kombu import Connection

from config import environment
from webhooks.celery import QUEUE, app
from webhooks.db import UNAVAILABLE, borrowed_connection, on_postgresql
from webhooks.engine import heartbeats
from webhooks.engine.sweeping import schedule_sweep

logger = logging.getLogger("hooklane.processes")


class PromptConsumer(Consumer):
    """Tries a lost broker every second. Celery's own back-off grows to half a minute."""

    def ensure_connected(self, conn: Connection) -> Connection:
        return conn.ensure_connection(
            lambda error, _: logger.warning("the worker waits for the broker: %s", error),
            interval_start=1,
            interval_max=1,
            callback=maybe_shutdown,
        )


WORKER_OPTIONS: dict[str, Any] = {
    "pool_cls": "gevent",
    "consumer_cls": PromptConsumer,
    "queues": [QUEUE],
    # With these on, a worker may stop consuming after Redis restarts.
    "without_gossip": True,
    "without_mingle": True,
    "without_heartbeat": True,
}
MIGRATION_LOCK = 0x486F6F6B00


def migrate() -> None:
    """Of several processes that start together, one migrates while the others wait."""
    turn = nullcontext() if on_postgresql() else environment.turn_to_migrate()
    with turn, borrowed_connection(), connection.cursor() as cursor:
        if on_postgresql():
            cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        try:
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
        finally:
            if on_postgresql():
                cursor.execute("SELECT pg_advisory_unlock(%s)", [MIGRATION_LOCK])


def run_beat() -> None:
    """Returns on SystemExit or KeyboardInterrupt, and outlasts a database that is away."""
    while True:
        try:
            with borrowed_connection():
                schedule_sweep()
                heartbeats.note_beat()
                logger.info("beat ready")
                Service(app, scheduler_cls=app.conf.beat_scheduler).start()
            return
        except UNAVAILABLE as error:
            logger.warning("beat waits for the database: %s", error)
            time.sleep(1)
