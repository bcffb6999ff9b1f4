"""Fits a Celery worker that was given the `hooklane` queue, ours or a host project's, to its job."""

from contextlib import suppress
from typing import Any

from celery import concurrency
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from gevent import monkey
from kombu.serialization import prepare_accept_content

from webhooks.broker import host, installation
from webhooks.broker.app import QUEUE, app, queue_named, use_broker
from webhooks.broker.waking import wake
from webhooks.db.connections import UNAVAILABLE, borrowed_connection

# A demoted Redis refuses commands on a sound connection, which Celery would take for fatal.
OUTLAST_THE_BROKER = {
    "broker_channel_error_retry": True,
    "broker_connection_retry": True,
    "broker_connection_retry_on_startup": True,
    "broker_connection_max_retries": None,
}


def prepare(controller: Any) -> None:
    is_gevent = concurrency.get_implementation(controller.pool_cls) is concurrency.get_implementation(
        "gevent"
    )
    if not is_gevent or not monkey.is_module_patched("socket"):
        raise ImproperlyConfigured(
            f"The '{QUEUE}' queue needs a gevent worker: start it with --pool gevent -Q {QUEUE}"
        )
    conf = controller.app.conf
    if "application/json" not in prepare_accept_content(conf.accept_content):
        raise ImproperlyConfigured(f"The '{QUEUE}' queue needs \"json\" in Celery's accept_content")
    if controller.app is not app:
        use_broker(host.redis_settings(conf))
        conf.broker_use_ssl = app.conf.broker_use_ssl
    conf.update(OUTLAST_THE_BROKER)
    # This reads the installation's name.
    with suppress(*UNAVAILABLE), borrowed_connection():
        connection.ensure_connection()


def listen(controller: Any, own_queue: str) -> None:
    """To the installation's queue and the worker's own, under whatever name the installation has."""
    selection = controller.app.amqp.queues
    current = {QUEUE}

    def select() -> set[str]:
        """Returns the queues that it left."""
        nonlocal current
        before = current
        current = {selection.select_add(queue_named(name)).name for name in (QUEUE, own_queue)}
        selection.deselect(list(before - current))
        return before - current

    def move() -> None:
        for name in select():
            controller.consumer.cancel_task_queue(name)
        for name in current:
            controller.consumer.add_task_queue(name)
        wake()

    select()
    installation.renamed.connect(lambda **_: controller.consumer.call_soon(move), weak=False)
