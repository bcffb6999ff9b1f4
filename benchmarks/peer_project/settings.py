"""Tuned in the peer's favour: reused connections, no task results, deep prefetch and no per-task logging."""

import os
from typing import Any
from urllib.parse import urlsplit

SECRET_KEY = "benchmark"
INSTALLED_APPS = ["benchmarks.peer_project", "django_webhook"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DJANGO_WEBHOOK = {"MODELS": ["peer_project.Order"], "STORE_EVENTS": True, "USE_CACHE": True}

_url = urlsplit(os.environ["DATABASE_URL"])
_database: dict[str, Any] = {
    "ENGINE": "django.db.backends.postgresql",
    "HOST": _url.hostname,
    "PORT": _url.port,
    "USER": _url.username,
    "NAME": _url.path.removeprefix("/"),
}
if os.environ["POOL"] == "gevent":
    # Each task is a new greenlet, so only a pool can reuse connections.
    _database["OPTIONS"] = {"pool": {"min_size": 1, "max_size": int(os.environ["CONCURRENCY"])}}
else:
    # Celery would otherwise reconnect for every task.
    _database["CONN_MAX_AGE"] = None
    CELERY_DB_REUSE_MAX = 1_000_000
DATABASES = {"default": _database}

CELERY_BROKER_URL = os.environ["REDIS_URL"]
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_PREFETCH_MULTIPLIER = 64
CELERY_WORKER_REDIRECT_STDOUTS = False
