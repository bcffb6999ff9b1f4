import json
import os
import sys
import tempfile
from typing import Any

from django.core.management.base import BaseCommand

from webhooks.conf import read_environment, whole_number

from ... import PACKAGE

# More than there are cores: most of them wait for a commit that they share.
THREADS = 32

LOGGING = {
    "formatters": {"json": {"()": f"{PACKAGE}.runtime.logs.JsonFormatter"}},
    "filters": {"advice": {"()": f"{PACKAGE}.runtime.logs.WithoutThreadAdvice"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json", "filters": ["advice"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {},
}


class Command(BaseCommand):
    help = "Serves the API and the admin on $HOST:$PORT."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        options = {
            "interface": "wsgi",
            "log-config": _log_config(),
            "host": read_environment("HOST", str, "0.0.0.0"),
            "port": read_environment("PORT", whole_number(1, 65_535), 8000),
            "workers": read_environment("WEB_CONCURRENCY", whole_number(1, 256), 1),
            "blocking-threads": THREADS,
            "workers-kill-timeout": 10,
        }
        arguments = [f"--{name}={value}" for name, value in options.items()]
        os.execv(
            sys.executable,
            [sys.executable, "-m", "granian", *arguments, "--no-ws", f"{PACKAGE}.wsgi:application"],
        )


def _log_config() -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".json", delete=False) as file:
        json.dump(LOGGING, file)
    return file.name
