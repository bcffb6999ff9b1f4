import shutil
import sys
import tempfile
from contextlib import ExitStack
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import IntegrityError

from openplatform.setups.importing import OUTCOMES, import_setup
from openplatform.setups.lines import KINDS, BadLine


class Command(BaseCommand):
    help = "Adds or changes event types, apps and subscriptions from JSON Lines, all or none."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="or - for standard input")
        parser.add_argument("--dry-run", action="store_true", help="check it, and store nothing")

    def handle(self, *, file: str, dry_run: bool, **_: Any) -> None:
        with ExitStack() as files:
            # A copy, as it is read three times and may be a pipe.
            copy = files.enter_context(
                tempfile.TemporaryFile("w+", encoding="utf-8", errors="surrogateescape")
            )
            try:
                shutil.copyfileobj(
                    sys.stdin.buffer if file == "-" else files.enter_context(open(file, "rb")), copy.buffer
                )
                outcomes = import_setup(copy, dry_run=dry_run)
            except OSError as error:
                raise CommandError(f"{file}: {error.strerror}") from None
            except BadLine as error:
                raise CommandError(f"{error}. Nothing was stored.") from None
            except IntegrityError:
                raise CommandError(
                    "one of its ids came into use meanwhile. Nothing was stored; run it again."
                ) from None
        for kind, plural in zip(KINDS, ("Event types", "Apps", "Subscriptions"), strict=True):
            self.stdout.write(f"{plural}: {', '.join(f'{outcomes[kind][one]:,} {one}' for one in OUTCOMES)}")
        if dry_run:
            self.stdout.write("This was a dry run: nothing was stored.")
