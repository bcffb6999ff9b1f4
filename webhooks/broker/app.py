"""The Celery app through which Hooklane sends its messages.

It is never made the current app, so a host project's own stays as it is. The tasks are shared, and a
worker of either app can run them.
"""

import time
from contextlib import suppress
from itertools import takewhile
from typing import Any

from celery import Celery
from celery.backends.base import BaseBackend
from kombu import Exchange, Queue
from kombu.exceptions import OperationalError
from redis import RedisError

from webhooks.conf import conf

QUEUE = "hooklane"
BROKER_ERRORS = (OperationalError, RedisError)


def queue_named(name: str) -> Queue:
    return Queue(name, Exchange(QUEUE), routing_key=name)


def delete_queue(name: str) -> None:
    with app.connection_for_write() as connection:
        queue = queue_named(name).bind(connection.default_channel)
        # Kombu's Redis transport deletes only the queues that it has declared itself.
        queue.declare()
        queue.delete()


def broker_url() -> str:
    """Empty in embedded mode."""
    return conf().redis_url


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


def _configuration() -> dict[str, Any]:
    return {
        "broker_url": broker_url() or "memory://localhost",
        "broker_transport": None if broker_url() else "webhooks.broker.memory:Transport",
        "broker_transport_options": {
            "socket_timeout": 2,
            "socket_connect_timeout": 2,
            "socket_keepalive": True,
            "max_retries": 0,
            # Leases recover lost work, so Redis need not keep a copy of each message until it is acked.
            "ack_emulation": False,
        },
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "result_backend_thread_safe": True,
        "result_expires": None,
        "task_ignore_result": True,
        "task_publish_retry": False,
        "task_queues": [queue_named(QUEUE)],
        "task_default_queue": QUEUE,
        "task_default_exchange": QUEUE,
        "worker_prefetch_multiplier": 0,
        "worker_enable_remote_control": False,
        "worker_hijack_root_logger": False,
        "worker_redirect_stdouts": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "worker_enable_prefetch_count_reduction": False,
        "beat_scheduler": "django_celery_beat.schedulers:DatabaseScheduler",
        "timezone": "UTC",
    }


app = Celery("hooklane", set_as_current=False, fixups=[])
# As a setting, this would give way to a CELERY_RESULT_BACKEND in the environment.
app.backend_cls = f"{__name__}:LaneCounter"
app.add_defaults(_configuration)
