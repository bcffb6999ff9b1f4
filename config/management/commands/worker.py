import socket
import sys
from typing import Any

from django.core.management.base import BaseCommand

from webhooks.broker.app import app

from ...runtime.gc_tuning import tune_collector
from ...runtime.processes import WORKER_OPTIONS


class Command(BaseCommand):
    help = "Sends deliveries. Run one for each core that you want to give to that."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        worker = app.Worker(hostname=f"hooklane@{socket.gethostname()}", quiet=True, **WORKER_OPTIONS)
        tune_collector()
        worker.start()
        sys.exit(worker.exitcode)
