"""Decides between the two ways to run, and keeps the secrets that embedded mode generates."""

import atexit
import fcntl
import json
import os
import secrets
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from cryptography.fernet import Fernet
from django.core.exceptions import ImproperlyConfigured

from webhooks.conf import read_environment

URLS = ("DATABASE_URL", "REDIS_URL")
PROCFILE_COMMANDS = ("release", "web", "worker", "beat")
# These must work anywhere, such as in a build that has none of the settings.
COMMANDS_WITHOUT_DATA = ("listen", "collectstatic", "help", "")
DATABASE_FILE = "hooklane.sqlite3"
# The first with RETURNING.
OLDEST_SQLITE = (3, 35)


def prepare_for(command: str) -> None:
    # Celery lets these override its configuration. Any that are here were meant for another program.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    if command in PROCFILE_COMMANDS and len(_missing_urls()) == len(URLS):
        raise ImproperlyConfigured(
            f"`{command}` needs DATABASE_URL and REDIS_URL. To run without PostgreSQL and Redis, use `serve`."
        )
    if command in (*COMMANDS_WITHOUT_DATA, "demo"):
        for name in (*URLS, "EMAIL_URL"):
            os.environ.pop(name, None)
        os.environ["DATA_DIR"] = tempfile.mkdtemp(prefix="hooklane-")
        atexit.register(shutil.rmtree, os.environ["DATA_DIR"], ignore_errors=True)
    if command == "collectstatic":
        os.environ["STATIC_ROOT"] = read_environment("STATIC_ROOT", str, "staticfiles")
    if command not in COMMANDS_WITHOUT_DATA and is_embedded() and sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise ImproperlyConfigured(
            f"this Python has SQLite {sqlite3.sqlite_version}, and the embedded mode needs "
            f"{'.'.join(map(str, OLDEST_SQLITE))} or later. Use a newer one, or set {' and '.join(URLS)}."
        )


def is_embedded() -> bool:
    missing = _missing_urls()
    if len(missing) == 1:
        raise ImproperlyConfigured(f"{missing[0]} is not set. Set both {' and '.join(URLS)}, or neither.")
    return bool(missing)


def data_dir() -> Path:
    return Path(os.environ.get("DATA_DIR", "").strip() or ".hooklane").expanduser().resolve()


def generated_secrets() -> dict[str, str]:
    path = data_dir() / "secrets.json"
    with _using(path):
        # In this order, because another process may be making the two right now.
        had_database = (data_dir() / DATABASE_FILE).exists()
        if not path.exists():
            if had_database and not os.environ.get("WEBHOOK_ENCRYPTION_KEYS", "").strip():
                raise ValueError(
                    "it is missing, and the database's secrets cannot be read without it. "
                    "Restore it, or set WEBHOOK_ENCRYPTION_KEYS"
                )
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _create(
                path,
                {
                    "SECRET_KEY": secrets.token_urlsafe(50),
                    "WEBHOOK_ENCRYPTION_KEYS": Fernet.generate_key().decode(),
                },
            )
        return msgspec.json.decode(path.read_bytes(), type=dict[str, str])


def private_database() -> Path:
    """The folder may be open to others. SQLite gives its journal files the mode of the database."""
    path = data_dir() / DATABASE_FILE
    with _using(path):
        if not path.exists():
            path.touch(mode=0o600)
    return path


@contextmanager
def turn_to_migrate() -> Iterator[None]:
    """For the embedded database, which `serve` and a command may both find empty."""
    with (data_dir() / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def _using(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ImproperlyConfigured(f"DATA_DIR is unusable: {path}: {error}") from None


def _create(path: Path, values: dict[str, str]) -> None:
    """Whole or not at all, with mode 0600. Of two processes that race, the first wins."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        json.dump(values, draft, indent=2)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)


def _missing_urls() -> list[str]:
    return [name for name in URLS if not os.environ.get(name, "").strip()]
