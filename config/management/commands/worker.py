import socket
import sys
from typing import Any

from django.core.management.base import BaseCommand

from config.collector import tune_collector
from config.processes import WORKER_OPTIONS
from webhooks.celery import app


class Command(BaseCommand):
    help = "Sends deliveries. Run one for each core that you want to give to that."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        worker = app.Worker(hostname=f"hooklane@{socket.gethostname()}", quiet=True, **WORKER_OPTIONS)
        tune_collector()
        worker.start()
        sys.exit(worker.exitcode)
