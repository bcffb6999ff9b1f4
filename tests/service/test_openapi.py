"""The OpenAPI document is valid, and Schemathesis finds the service true to it."""

import json
import os
import subprocess

import yaml
from django.core.management import call_command

from tests.contract.checks import HOOKS, run_job
from tests.harness.api import AGENT, EVENT_TYPE
from tests.harness.installation import ROOT, python_of

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,"
    "response_schema_conformance,ignored_auth"
)


def test_the_document_is_valid_and_is_made_without_a_warning(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")

    paths = yaml.safe_load((tmp_path / "schema.yaml").read_text())["paths"]
    assert f"{HOOKS}/{{id}}/recover" in paths
    assert all(operation["summary"] for path in paths.values() for operation in path.values())
    assert "keyword" in [parameter["name"] for parameter in paths[HOOKS]["get"]["parameters"]]


def test_schemathesis_finds_no_server_error_and_no_mismatch(make_procfile, receiver, tmp_path):
    stack = make_procfile(workers=1)
    app, url = stack.api.make_app(), receiver.script("/hook", 404)
    hook, task = app.subscribe(url), app.make_task()
    webhook_id = task.register(url)["webhook_id"]
    task.report("running")
    event_id = app.publish()
    known = {
        "/": {"clientId": app.client_id, "client_id": app.client_id, "type": EVENT_TYPE, "code": EVENT_TYPE},
        "/api/events": {"id": event_id},
        HOOKS: {"id": hook["id"], "job_id": run_job(app, hook, "replay-missed")["jobId"]},
        f"{HOOKS}/deliveries": {"id": app.wait_for_deliveries(status="failed")[0]["id"]},
        "/api/v1": {
            "agent_id": AGENT,
            "task_id": task.id,
            "webhook_id": webhook_id,
            "delivery_id": task.wait_for_deliveries(webhook_id, status="dead_letter")[0]["delivery_id"],
        },
    }
    env = {
        "PYTHONPATH": str(ROOT),
        "SCHEMATHESIS_HOOKS": "tests.service.schemathesis_hooks",
        "KNOWN_IDS": json.dumps(known),
        "RECEIVER_URL": url,
    }
    options = {
        "header": f"Authorization: Bearer {stack.key}",
        "checks": CHECKS,
        "phases": os.environ.get("SCHEMATHESIS_PHASES", "coverage,fuzzing"),
        "max-examples": os.environ.get("SCHEMATHESIS_EXAMPLES", "5"),
        "seed": 1,
        "suppress-health-check": "all",
    }
    command = [
        python_of("schemathesis"),
        "-c",
        "from schemathesis.cli import schemathesis; schemathesis()",
        "run",
    ]
    command += [f"{stack.url}/api/schema", *(f"--{name}={value}" for name, value in options.items())]

    result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
    assert "Traceback" not in stack.logs()
