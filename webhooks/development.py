"""The worker of `runwebhooks`: `python -m webhooks.development`. It ends when its input is closed.

No broker links it to the web process, so it looks at the database several times a second.
"""

import sys
from importlib import import_module

LOOK_SECONDS = 0.2


def use_patient_sqlite() -> None:
    """Before the first connection. Django's own backend would fail where two processes write at once."""
    database = import_module("django.conf").settings.DATABASES["default"]
    if database["ENGINE"] == "django.db.backends.sqlite3":
        database["ENGINE"] = "webhooks.db.sqlite"


def main() -> None:
    # Django is imported late: gevent must patch the standard library before anything else uses it.
    import_module("gevent.monkey").patch_all()
    use_patient_sqlite()
    import_module("django").setup()
    gevent, waking = import_module("gevent"), import_module("webhooks.broker.waking")
    broker = import_module("webhooks.broker.app")
    worker = broker.app.WorkController(
        pool_cls="gevent",
        queues=[broker.QUEUE],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    ends = [
        gevent.spawn(worker.start),
        gevent.spawn(import_module("gevent.socket").wait_read, sys.stdin.fileno()),
    ]
    while not gevent.wait(ends, LOOK_SECONDS, count=1):
        # A worker skips the sweeps that come too soon.
        waking.wake(waking.SWEEP)
        waking.wake()
    worker.stop()


if __name__ == "__main__":
    main()
