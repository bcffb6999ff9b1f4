import signal
from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand

from ...runtime.processes import run_beat


class Command(BaseCommand):
    help = "Schedules the sweep. One is enough, and a second does no harm."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            run_beat()
