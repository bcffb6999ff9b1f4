"""The Celery app through which Hooklane sends its messages.

It is never made the current app, so a host project's own stays as it is. The tasks are shared, and a
worker of either app can run them.
"""

import socket
import time
from contextlib import suppress
from itertools import takewhile
from typing import Any

from celery import Celery
from celery.backends.base import BaseBackend
from kombu import Queue
from kombu.exceptions import OperationalError
from redis import RedisError

from webhooks.broker import installation
from webhooks.broker.redis_url import TIMEOUTS
from webhooks.conf import conf

QUEUE = "hooklane"
BROKER_ERRORS = (OperationalError, RedisError)

_IN_MEMORY = {"broker_url": "memory://localhost", "broker_transport": "webhooks.broker.memory:Transport"}


def use_broker(settings: dict[str, Any]) -> None:
    """Takes Celery's `broker_*` settings, or none for the in-memory one. Call it before anything is sent."""
    options = {
        **TIMEOUTS,
        "socket_keepalive": True,
        # Enough for each thread of a web process to probe at once.
        "max_connections": 100,
        **settings.get("broker_transport_options", {}),
        "max_retries": 0,
        # Leases recover lost work, so Redis need not keep a copy of each message until it is acked.
        "ack_emulation": False,
    }
    app.conf.update({**(settings or _IN_MEMORY), "broker_transport_options": options})


def uses_redis() -> bool:
    return app.conf.broker_transport != _IN_MEMORY["broker_transport"]


def queue_named(name: str) -> Queue:
    """Messages go straight to it. Declaring it would be a write, which a full Redis refuses."""
    return Queue(f"{name}.{installation.name()}", no_declare=True)


def delete_queue(name: str) -> None:
    with app.connection_for_write() as connection:
        queue_named(name).bind(connection.default_channel).purge()


class LaneCounter(BaseBackend):
    """A result backend that stores nothing, and only calls a chord's callback after its last lane.

    A round's lanes all run in the worker that claimed it, so they are counted in memory.
    """

    chords: dict[str, tuple[float, Any, int, list[Any]]] = {}

    def apply_chord(self, header_result_args: tuple[str, list[Any]], body: Any, **_: Any) -> None:
        now = time.monotonic()
        for lost in list(takewhile(lambda key: now - self.chords[key][0] > 3 * conf().lease, self.chords)):
            del self.chords[lost]
        group_id, lanes = header_result_args
        self.chords[group_id] = (now, body, len(lanes), [])

    def on_chord_part_return(self, request: Any, state: str, result: Any, **_: Any) -> None:
        # A lane's message that came twice has no report, and must not end the round early.
        if request.group not in self.chords or state != "SUCCESS" or result is None:
            return
        callback, size, results = self.chords[request.group][1:]
        results.append(result)
        if len(results) == size:
            del self.chords[request.group]
            # The sweep does what the callback would have done.
            with suppress(*BROKER_ERRORS):
                callback.delay(results)

    def store_result(self, *_: Any, **__: Any) -> None:
        pass


class RoutingCelery(Celery):
    def send_task(self, *args: Any, queue: str | None = None, producer: Any = None, **options: Any) -> Any:
        """Every message passes here, a chord's too, and goes to this installation's queue of that name."""
        with self.producer_or_acquire(producer) as producer:
            try:
                return super().send_task(
                    *args, queue=queue_named(queue or QUEUE), producer=producer, **options
                )
            except BROKER_ERRORS:
                # It may be connected to a primary that has been demoted. Kombu makes the argument
                # the whole process's default meanwhile.
                producer.connection.collect(socket.getdefaulttimeout())
                raise


app = RoutingCelery("hooklane", set_as_current=False, fixups=[])
# As a setting, this would give way to a CELERY_RESULT_BACKEND in the environment.
app.backend_cls = f"{__name__}:LaneCounter"
app.add_defaults(
    {
        "result_backend_thread_safe": True,
        "result_expires": None,
        "task_ignore_result": True,
        "task_publish_retry": False,
        "task_default_queue": QUEUE,
        "worker_prefetch_multiplier": 0,
        "worker_enable_remote_control": False,
        "worker_hijack_root_logger": False,
        "worker_redirect_stdouts": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "worker_enable_prefetch_count_reduction": False,
        "timezone": "UTC",
    }
)
