"""The parts that both `serve` and the Procfile run."""

import logging
import time
from typing import Any

from celery.beat import Service
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from django_celery_beat.schedulers import DatabaseScheduler
from kombu import Connection

from webhooks.broker.app import QUEUE, app
from webhooks.broker.health import broker_state
from webhooks.db.connections import UNAVAILABLE, borrowed_connection
from webhooks.engine.maintenance.sweep import schedule_sweep

logger = logging.getLogger("hooklane.processes")


class PromptConsumer(Consumer):
    """Tries a lost broker every second. Celery's own back-off grows to half a minute."""

    def ensure_connected(self, conn: Connection) -> Connection:
        conn.ensure_connection(
            lambda error, _: logger.warning("the worker waits for the broker: %s", error),
            interval_start=1,
            interval_max=1,
            callback=maybe_shutdown,
        )
        while broker_state() == "read-only":
            logger.warning("the worker waits for the broker: Redis is a read-only replica")
            conn.collect()
            maybe_shutdown()
            time.sleep(1)
        return conn


class SweepScheduler(DatabaseScheduler):
    # The sweep is sent as a wake-up, so beat need not wait for a connection of its own.
    producer = None


WORKER_OPTIONS: dict[str, Any] = {
    "pool_cls": "gevent",
    "consumer_cls": PromptConsumer,
    "queues": [QUEUE],
    # With these on, a worker may stop consuming after Redis restarts.
    "without_gossip": True,
    "without_mingle": True,
    "without_heartbeat": True,
}


def run_beat() -> None:
    """Returns on SystemExit or KeyboardInterrupt, and outlasts a database that is away."""
    while True:
        try:
            with borrowed_connection():
                schedule_sweep()
                logger.info("beat ready")
                Service(app, scheduler_cls=SweepScheduler).start()
            return
        except UNAVAILABLE as error:
            logger.warning("beat waits for the database: %s", error)
            time.sleep(1)
