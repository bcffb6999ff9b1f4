import json
import os
import sys
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

from webhooks.conf import read_environment, whole_number

from ... import PACKAGE


class Command(BaseCommand):
    help = "Serves the API and the admin on $HOST:$PORT."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        options = {
            "host": read_environment("HOST", str, "0.0.0.0"),
            "port": read_environment("PORT", whole_number(1, 65_535), 8000),
            "workers": read_environment("WEB_CONCURRENCY", whole_number(1, 256), 1),
            "idle_seconds": settings.WEB_IDLE_TIMEOUT,
        }
        # glibc gives threads heaps of their own, and each would keep the room of the largest batch it saw.
        os.environ.setdefault("MALLOC_ARENA_MAX", "1")
        os.execv(sys.executable, [sys.executable, "-m", f"{PACKAGE}.runtime.web_server", json.dumps(options)])
