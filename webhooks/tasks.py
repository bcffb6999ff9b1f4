"""Celery's doors into the engine."""

import logging
from contextlib import suppress
from typing import Any

from celery import Task, signals

from webhooks.celery import BROKER_ERRORS, QUEUE, app
from webhooks.db import UNAVAILABLE, borrowed_connection
from webhooks.engine import countdowns, heartbeats
from webhooks.engine.lanes import LaneReport
from webhooks.engine.sweeping import SWEEP
from webhooks.engine.waking import acknowledge
from webhooks.engine.worker import Worker

logger = logging.getLogger("hooklane.tasks")

worker: Worker


class EngineTask(Task):
    """Fixes what a host project's Celery settings could otherwise change."""

    ignore_result = True
    acks_late = False
    trail = False
    typing = False
    serializer = "json"

    @property
    def backend(self) -> Any:
        return app.backend

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            with borrowed_connection():
                return self.run(*args, **kwargs)
        except (*UNAVAILABLE, *BROKER_ERRORS) as error:
            logger.warning("%s is left to the next sweep: %s", self.name, error)


@app.task(base=EngineTask, name="hooklane.dispatch")
def dispatch() -> None:
    worker.rounds.dispatch()


@app.task(base=EngineTask, name="hooklane.lane")
def lane(lease: int, number: int) -> LaneReport | None:
    return worker.rounds.run_lane(lease, number)


@app.task(base=EngineTask, name="hooklane.settle")
def settle(reports: list[LaneReport], lease: int) -> None:
    worker.rounds.settle(lease, reports)


@app.task(base=EngineTask, name="hooklane.due")
def due(tick: int) -> None:
    countdowns.wait_for(tick)
    worker.release_due()


@app.task(base=EngineTask, name=SWEEP)
def sweep() -> None:
    worker.sweep()


@app.task(base=EngineTask, name="hooklane.chore")
def chore(name: str) -> None:
    acknowledge(name)
    worker.chores.start(name)


@signals.worker_init.connect
def _join_worker(sender: Any, **_: Any) -> None:
    global worker
    if QUEUE in sender.app.amqp.queues.consume_from:
        worker = Worker(sender)
        signals.worker_shutting_down.connect(_stop_claiming)
        signals.worker_shutdown.connect(_leave_worker)


def _stop_claiming(**_: Any) -> None:
    worker.rounds.stopping = True


def _leave_worker(**_: Any) -> None:
    worker.stop()


@signals.before_task_publish.connect(sender=SWEEP)
def _note_that_beat_is_alive(**_: Any) -> None:
    with suppress(*UNAVAILABLE):
        heartbeats.note_beat()
