"""Celery's doors into the engine."""

import logging
from typing import Any

from celery import Task, concurrency, signals
from gevent import monkey

from webhooks.broker.app import BROKER_ERRORS, QUEUE, app, queue_named
from webhooks.broker.waking import acknowledge
from webhooks.conf import conf
from webhooks.db.connections import UNAVAILABLE, borrowed_connection
from webhooks.engine.maintenance.sweep import SWEEP
from webhooks.engine.worker import countdowns
from webhooks.engine.worker.lanes import LaneReport
from webhooks.engine.worker.process import Worker

logger = logging.getLogger("hooklane.tasks")

# A lane holds a Celery slot while its requests hang. These keep room for dispatch and the sweep.
SPARE_SLOTS = 100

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
        if concurrency.get_implementation(sender.pool_cls) is not concurrency.get_implementation(
            "gevent"
        ) or not monkey.is_module_patched("socket"):
            # Celery would only log an ordinary exception, and start anyway.
            raise SystemExit(
                f"The '{QUEUE}' queue needs a gevent worker: start it with --pool gevent -Q {QUEUE}"
            )
        worker = Worker()
        sender.app.amqp.queues.select_add(queue_named(worker.name))
        sender.concurrency = max(sender.concurrency, conf().concurrency + SPARE_SLOTS)
        signals.worker_shutting_down.connect(_stop_claiming)
        signals.worker_shutdown.connect(_leave_worker)


def _stop_claiming(**_: Any) -> None:
    worker.rounds.stopping = True


def _leave_worker(**_: Any) -> None:
    worker.stop()
