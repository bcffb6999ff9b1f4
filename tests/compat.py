"""Runs the main job on the oldest and on the newest of what Hooklane supports: python -m tests.compat."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.harness.installation import ROOT


class Versions(NamedTuple):
    # From conda-forge.
    programs: tuple[str, ...]
    # How uv chooses among the libraries' versions that pyproject.toml allows.
    resolution: str


VERSIONS = {
    "oldest": Versions(("python=3.11", "postgresql=14"), "lowest-direct"),
    "newest": Versions(("python", "postgresql"), "highest"),
}

# Each runs Hooklane in processes of their own, which get the chosen Python.
MAIN_JOB = [
    "tests/service/test_installation.py",
    "tests/contract/test_app_deliveries.py",
    "tests/contract/test_task_webhooks.py",
    "tests/service/test_monitoring.py",
    "tests/service/test_openapi.py::test_the_document_is_valid_and_is_made_without_a_warning",
    "tests/transport/test_trust.py",
    "tests/broker/test_redis_url.py::test_delivery_follows_a_sentinels_failover_over_tls",
    "tests/test_example_project.py",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.compat", description=__doc__)
    parser.add_argument("--only", choices=VERSIONS)
    parser.add_argument("tests", nargs="*", default=MAIN_JOB, help="in place of the main job's")
    options = parser.parse_args()
    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if not conda:
        raise SystemExit("This needs micromamba, mamba or conda, to get other Pythons and PostgreSQLs.")
    names = [options.only] if options.only else list(VERSIONS)
    if failed := [name for name in names if not passes(VERSIONS[name], options.tests, conda)]:
        raise SystemExit(f"Failed on the {' and the '.join(failed)} versions.")


def passes(versions: Versions, tests: list[str], conda: str) -> bool:
    with tempfile.TemporaryDirectory(prefix="hooklane-compat-") as folder:
        # Under root, PostgreSQL runs as another user.
        os.chmod(folder, 0o755)
        programs, libraries = Path(folder, "programs"), Path(folder, "libraries")
        python = libraries / "bin/python"
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(conda, "create", "--quiet", "--yes", "--prefix", programs, *channel, *versions.programs)
        run(programs / "bin/python", "-m", "venv", "--without-pip", libraries)
        uv = [sys.executable, "-m", "uv", "pip", "install", "--python", python, "--compile-bytecode"]
        run(*uv, "--resolution", versions.resolution, "--requirements", "pyproject.toml")
        run(python, "--version")
        run(programs / "bin/postgres", "--version")
        env = os.environ | {
            "HOOKLANE_TEST_PYTHON": str(python),
            "PATH": os.pathsep.join([str(programs / "bin"), os.environ["PATH"]]),
        }
        return subprocess.run([sys.executable, "-m", "pytest", *tests], cwd=ROOT, env=env).returncode == 0


def run(*command: object) -> None:
    if subprocess.run([str(part) for part in command], cwd=ROOT).returncode:
        raise SystemExit(f"This failed: {' '.join(map(str, command))}")


if __name__ == "__main__":
    main()
