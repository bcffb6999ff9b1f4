"""pytest's own process is on SQLite. This runs the tests of the engine's statements on PostgreSQL too."""

import os
import subprocess
import sys

from tests.harness.installation import ROOT

FILES = [f"tests/engine/test_{subject}.py" for subject in ("claim", "order", "storing")]


def test_storing_the_claim_and_the_order_hold_on_postgresql(postgres):
    env = os.environ | {"HOOKLANE_TEST_DATABASE_URL": postgres.url("postgres")}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *FILES]

    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout[-6000:]
