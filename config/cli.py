"""`manage.py` and `hooklane`."""

import os
import sys
from importlib import import_module

GEVENT_COMMANDS = ("serve", "demo", "worker")


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else ""
    # Django is imported late: gevent must patch the standard library before anything else uses it.
    if command in GEVENT_COMMANDS:
        os.environ.setdefault("GEVENT_TRACK_GREENLET_TREE", "false")
        import_module("gevent.monkey").patch_all()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
    misconfigured = import_module("django.core.exceptions").ImproperlyConfigured
    try:
        import_module("config.environment").prepare_for(command)
        import_module("django").setup()
        import_module("django.core.management").execute_from_command_line()
    except misconfigured as error:
        sys.exit(f"Cannot start: {error}")
