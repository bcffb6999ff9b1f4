from typing import Any

from django.core.management.base import BaseCommand

from ...runtime.auto_migrate import migrate


class Command(BaseCommand):
    help = "Brings the database up to date. Run it before the other processes of a release start."

    def handle(self, **_: Any) -> None:
        migrate()
        self.stdout.write("The database is up to date.")
