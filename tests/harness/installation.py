"""The Python that Hooklane's processes run on in tests. It holds only what a user installs, so that a
dependency which the development tools happen to bring cannot hide a missing one."""

import fcntl
import os
import subprocess
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASED = "0587bde"


@cache
def user_python() -> str:
    """HOOKLANE_TEST_PYTHON names another, as `make compat` does."""
    return os.environ.get("HOOKLANE_TEST_PYTHON") or python_of("user")


def python_of(environment: str) -> str:
    """One that the Makefile builds inside `.venv`."""
    # Test processes start side by side, and one of them installs. Checkouts may share a `.venv`.
    (ROOT / ".venv").mkdir(exist_ok=True)
    with (ROOT / f".venv/{environment}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["make", "--silent", f".venv/{environment}/stamp"], cwd=ROOT, check=True)
    return str(ROOT / f".venv/{environment}/bin/python")


def unpack_released(folder: Path) -> bool:
    """Returns whether the repository's history has that commit."""
    archive = subprocess.run(["git", "archive", RELEASED], cwd=ROOT, capture_output=True)
    if archive.returncode:
        return False
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    # It imports this at start-up, and uses it only for schemas.
    (folder / "re2.py").write_text("from types import SimpleNamespace as Options\n")
    return True
