"""The process that `web` turns into: granian's supervisor, which has no use for Django's 60 MB."""

import gc
import json
import sys
from functools import partial
from typing import Any

from granian import Granian
from granian.constants import HTTPModes, Interfaces, PyRuntimes
from granian.http import HTTP1Settings

from .logs import JsonFormatter, WithoutThreadAdvice

# For `calls.TURNS` and `connections.MAX_WAITING_UPLOADS` together. They start as they are needed.
THREADS = 200

LOGGING = {
    "formatters": {"json": {"()": JsonFormatter}},
    "filters": {"advice": {"()": WithoutThreadAdvice}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json", "filters": ["advice"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {},
}


def serve(*, host: str, port: int, workers: int, idle_seconds: int) -> None:
    Granian(
        "hooklane",
        address=host,
        port=port,
        workers=workers,
        workers_kill_timeout=10,
        interface=Interfaces.RSGI,
        py_runtime=PyRuntimes.threading,
        blocking_threads=THREADS,
        # The deadlines take a connection to carry one call at a time.
        http=HTTPModes.http1,
        # It also runs between a connection's calls.
        http1_settings=HTTP1Settings(header_read_timeout=idle_seconds * 1000),
        websockets=False,
        log_dictconfig=LOGGING,
    ).serve(target_loader=partial(_start_worker, port), wrap_loader=False)


def _start_worker(port: int) -> Any:
    # As in `cli.main`, nothing is collected while importing.
    gc.disable()
    import django

    django.setup()
    from . import calls, rsgi

    gc.enable()
    calls.watch.start(port)
    return rsgi.application


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
