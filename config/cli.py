"""`manage.py` and `hooklane`."""

import gc
import logging
import os
import sys
from importlib import import_module

from . import PACKAGE
from .version import VERSION

GEVENT_COMMANDS = ("serve", "demo", "worker")
# They need the tables, and may be run before the first `serve` or `release`.
DATA_COMMANDS = (
    "create_key",
    "import_setup",
    "export_setup",
    "rotate_encryption_key",
    "createsuperuser",
    "changepassword",
)


def main() -> None:
    command = "help" if {"-h", "--help"} & set(sys.argv) else "".join(sys.argv[1:2])
    if command == "version" or "--version" in sys.argv:
        print(f"Hooklane {VERSION}")
        return
    # What is imported stays, so collecting meanwhile and at exit would only cost a quarter of the start.
    gc.disable()
    # Django is imported late: gevent must patch the standard library before anything else uses it.
    if command in GEVENT_COMMANDS:
        os.environ.setdefault("GEVENT_TRACK_GREENLET_TREE", "false")
        import_module("gevent.monkey").patch_all()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", f"{PACKAGE}.settings")
    misconfigured = import_module("django.core.exceptions").ImproperlyConfigured
    unavailable = import_module("django.db").OperationalError
    try:
        import_module(f"{PACKAGE}.env.environment").prepare_for(command)
        import_module("django").setup()
        gc.freeze()
        gc.enable()
        logging.captureWarnings(True)
        if command in DATA_COMMANDS:
            import_module(f"{PACKAGE}.runtime.auto_migrate").require_tables()
        import_module("django.core.management").execute_from_command_line()
    except misconfigured as error:
        sys.exit(f"Cannot start: {error}")
    except unavailable as error:
        setting = "DATABASE_URL" if os.environ.get("DATABASE_URL") else "DATA_DIR"
        sys.exit(f"Cannot use the database of {setting}: {error}")
