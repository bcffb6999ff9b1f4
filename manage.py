#!/usr/bin/env python
import sys
from importlib.util import find_spec

from config.cli import main

if __name__ == "__main__":
    if not all(map(find_spec, ("django", "celery", "gevent", "granian", "msgspec"))):
        sys.exit(
            "Hooklane's dependencies are not installed for this Python.\n"
            "`make run` installs them in .venv and starts the service. For other commands, "
            "then run `. .venv/bin/activate` first."
        )
    main()
