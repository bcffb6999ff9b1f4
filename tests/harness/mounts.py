"""Gives a process its own view of a system file, in a private mount namespace."""

import shlex
import shutil
import subprocess

import pytest


def with_files_replaced(replacements):
    """What to put before a command. It sees each key's file as the value's, and keeps its process id."""
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode
    ):
        pytest.skip("needs a private mount namespace: Linux, as root")
    mounts = [
        shlex.join(["mount", "--bind", str(ours), str(theirs)]) for theirs, ours in replacements.items()
    ]
    return ["unshare", "-m", "/bin/sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh"]
