"""Celery's doors into the engine."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from celery import Task, signals
from django.core.exceptions import ImproperlyConfigured
from django.db.models.signals import pre_save
from django.dispatch import receiver
from django_celery_beat.models import PeriodicTask
from django_celery_beat.schedulers import DatabaseScheduler

from webhooks.broker import consuming, host, waking
from webhooks.broker.app import BROKER_ERRORS, QUEUE, app, use_broker
from webhooks.conf import conf
from webhooks.db.connections import UNAVAILABLE, borrowed_connection
from webhooks.db.times import for_orm
from webhooks.engine.maintenance.sweep import SWEEP
from webhooks.engine.worker import countdowns
from webhooks.engine.worker.lanes import LaneReport
from webhooks.engine.worker.process import Worker

logger = logging.getLogger("hooklane.tasks")

# A lane holds a Celery slot while its requests hang. These keep room for dispatch and the sweep.
SPARE_SLOTS = 100
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)

worker: Worker


class EngineTask(Task):
    """Fixes what a host project's Celery settings could otherwise change."""

    ignore_result = True
    acks_late = False
    trail = False
    typing = False
    rate_limit = 0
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


class SweepTask(EngineTask):
    def apply_async(self, *_: Any, **__: Any) -> None:
        """Beat calls it. As a wake-up, a sweep avoids a host project's routes and its eager mode."""
        waking.wake(waking.SWEEP)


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


@app.task(base=SweepTask, name=SWEEP)
def sweep() -> None:
    waking.acknowledge(waking.SWEEP)
    worker.sweep()


@app.task(base=EngineTask, name="hooklane.chore")
def chore(name: str) -> None:
    waking.acknowledge(name)
    worker.chores.start(name)


@signals.worker_init.connect
def _join_worker(sender: Any, **_: Any) -> None:
    global worker
    if QUEUE in sender.app.amqp.queues.consume_from:
        with _or_exit():
            consuming.prepare(sender)
        worker = Worker()
        consuming.listen(sender, worker.name)
        sender.concurrency = max(sender.concurrency, conf().concurrency + SPARE_SLOTS)
        signals.worker_shutting_down.connect(_stop_claiming)
        signals.worker_shutdown.connect(_leave_worker)


@signals.beat_init.connect
def _join_beat(sender: Any, **_: Any) -> None:
    with _or_exit():
        if not isinstance(sender.scheduler, DatabaseScheduler):
            raise ImproperlyConfigured(
                "Hooklane's sweep needs Celery's beat_scheduler (CELERY_BEAT_SCHEDULER) to be "
                "django_celery_beat.schedulers:DatabaseScheduler"
            )
        if sender.app is not app:
            use_broker(host.redis_settings(sender.app.conf))


@receiver(pre_save, sender=PeriodicTask)
def _store_the_sweep_as_due(instance: PeriodicTask, **_: Any) -> None:
    """Beat would wait for a stored time that seems to lie ahead: one from another host's clock or, without
    USE_TZ, a local one that it reads as UTC."""
    if instance.name == SWEEP:
        instance.last_run_at = for_orm(LONG_AGO)


@contextmanager
def _or_exit() -> Iterator[None]:
    """Celery would only log a signal receiver's exception, and start anyway."""
    try:
        yield
    except ImproperlyConfigured as error:
        raise SystemExit(str(error)) from None


def _stop_claiming(**_: Any) -> None:
    worker.rounds.stopping = True


def _leave_worker(**_: Any) -> None:
    worker.stop()
