"""pytest's own process is on SQLite. This runs its tests of queries on PostgreSQL too."""

import os
import subprocess
import sys

from tests.harness.installation import ROOT

TESTS = [
    *(f"tests/engine/test_{subject}.py" for subject in ("claim", "order", "storing")),
    "tests/test_rules.py",
    "--deselect=tests/test_rules.py::test_no_value_gives_any_error_but_a_refusal",  # It takes too long.
    "tests/test_python_interface.py",
    "tests/admin/test_edits.py",
    "tests/contract/test_app_pulling.py::test_a_late_receipt_is_refused_even_before_a_sweep",
]


def test_what_runs_in_this_process_holds_on_postgresql(postgres):
    env = os.environ | {"HOOKLANE_TEST_DATABASE_URL": postgres.url("postgres")}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *TESTS]

    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout[-6000:]
