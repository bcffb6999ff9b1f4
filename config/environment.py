"""Decides between the two ways to run, and keeps the secrets that embedded mode generates."""

import atexit
import json
import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet
from django.core.exceptions import ImproperlyConfigured

URLS = ("DATABASE_URL", "REDIS_URL")
PROCFILE_COMMANDS = ("release", "web", "worker", "beat")
# These must work anywhere, and leave nothing behind.
STATELESS_COMMANDS = ("listen", "demo", "help", "--help", "-h", "version", "--version", "")


def prepare_for(command: str) -> None:
    if command in PROCFILE_COMMANDS and len(_missing_urls()) == len(URLS):
        raise ImproperlyConfigured(
            f"`{command}` needs DATABASE_URL and REDIS_URL. To run without PostgreSQL and Redis, use `serve`."
        )
    if command in STATELESS_COMMANDS:
        for name in URLS:
            os.environ.pop(name, None)
        os.environ["DATA_DIR"] = tempfile.mkdtemp(prefix="hooklane-")
        atexit.register(shutil.rmtree, os.environ["DATA_DIR"], ignore_errors=True)


def is_embedded() -> bool:
    missing = _missing_urls()
    if len(missing) == 1:
        raise ImproperlyConfigured(f"{missing[0]} is not set. Set both {' and '.join(URLS)}, or neither.")
    return bool(missing)


def data_dir() -> Path:
    return Path(os.environ.get("DATA_DIR", "").strip() or ".hooklane").expanduser().resolve()


def generated_secrets() -> dict[str, str]:
    path = data_dir() / "secrets.json"
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _create(
                path,
                {
                    "SECRET_KEY": secrets.token_urlsafe(50),
                    "WEBHOOK_ENCRYPTION_KEYS": Fernet.generate_key().decode(),
                },
            )
        return dict(json.loads(path.read_bytes()))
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
