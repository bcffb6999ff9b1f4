import os
import subprocess
import sys
from typing import Any

from django.apps import apps
from django.core.management import call_command, get_commands, load_command_class
from django.db import connection

Runserver: Any = type(load_command_class(get_commands()["runserver"], "runserver"))


class Command(Runserver):
    help = "For development: runserver, with a worker that sends webhooks. It needs no Redis."

    def inner_run(self, *args: Any, **options: Any) -> None:
        if connection.vendor == "sqlite":
            # A transaction that reads first and writes later would fail at once while the worker writes.
            connection.settings_dict["OPTIONS"].update(transaction_mode="IMMEDIATE", timeout=30)
        for label in ("webhooks", "openplatform", "django_celery_beat"):
            if apps.is_installed(label):
                call_command("migrate", label, verbosity=0, skip_checks=True)
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        # It outlives this process neither at a reload nor otherwise, as that closes its input.
        self.worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "webhooks.development"],
            stdin=subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
        super().inner_run(*args, **options)
