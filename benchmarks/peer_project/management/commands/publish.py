import json
import time
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand
from django.db import transaction

from benchmarks.peer_project.models import Order


class Command(BaseCommand):
    help = "Save orders, which is how django-webhook publishes. Print the start time and the CPU used."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("count", type=int)
        parser.add_argument("data", type=json.loads)

    def handle(self, *_: Any, **options: Any) -> str:
        started, cpu_before = time.monotonic(), time.process_time()
        with transaction.atomic():
            for _number in range(options["count"]):
                Order.objects.create(data=options["data"])
        return json.dumps({"started": started, "cpu_seconds": time.process_time() - cpu_before})
