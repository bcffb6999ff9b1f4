"""The OpenAPI document is valid, and Schemathesis finds the service true to it."""

import json
import os
import re
import subprocess
import time
from functools import partial

import pytest
import yaml
from django.core.management import call_command

from tests.contract.checks import HOOKS, run_job
from tests.harness.api import AGENT, EVENT_TYPE, eventually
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
    stack = make_procfile()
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
        "phases": os.environ.get("SCHEMATHESIS_PHASES", "fuzzing"),
        "max-examples": os.environ.get("SCHEMATHESIS_EXAMPLES", "5"),
        "seed": 1,
        "suppress-health-check": "all",
    }
    command = [
        python_of("tools"),
        "-c",
        "from schemathesis.cli import schemathesis; schemathesis()",
        "run",
    ]
    command += [f"{stack.url}/api/schema", *(f"--{name}={value}" for name, value in options.items())]

    result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
    assert "Traceback" not in stack.logs()


def test_each_example_succeeds_in_the_browsers_order(make_embedded, receiver):
    api = make_embedded().api
    document = api.get("/api/schema?for=browser").json()
    tags = [tag["name"] for tag in document["tags"]]
    calls = [
        (method, path, call)
        for path, methods in document["paths"].items()
        for method, call in methods.items()
    ]
    copied = {}

    def attempt(method, path, call):
        given = {
            one["name"]: (one["in"], one.get("example", copied.get(one["name"])))
            for one in call.get("parameters", [])
        }
        assert all(value for place, value in given.values() if place == "path"), path
        body = (
            call.get("requestBody", {})
            .get("content", {})
            .get("application/json", {"example": None})["example"]
        )
        if body and "url" in body:
            body["url"] = receiver.script("/hook", 405)
        headers = {name: value for name, (place, value) in given.items() if place == "header" and value}
        answer = api.request(
            method,
            path.format_map({name: value for name, (_, value) in given.items()}),
            body,
            headers=headers,
        )
        assert answer.ok and '"error":{' not in answer.text, f"{method} {path}: {answer.text}"
        copied.update(re.findall('"(webhook_id|delivery_id)":"(.*?)"', answer.text))
        if method != "get":
            # Nobody clicks quicker than a worker.
            time.sleep(0.15)
        return True

    for call in sorted(calls, key=lambda one: (tags.index(one[2]["tags"][0]), one[2]["x-order"])):
        eventually(partial(attempt, *call), 5)


def test_no_example_names_a_row_of_an_installation_in_use(api, app):
    app.subscribe(None, transport="pull")
    app.publish_many(range(3))

    for query in ("", "?for=browser"):
        paths = api.get(f"/api/schema{query}").json()["paths"]
        calls = [call for methods in paths.values() for call in methods.values()]
        named = [one for call in calls for one in call.get("parameters", []) if one["in"] == "path"]
        assert all(str(one.get("example", "api-docs")).startswith("api-docs") for one in named)
        retry = paths[f"{HOOKS}/deliveries/batch-retry"]["post"]["requestBody"]["content"]["application/json"]
        assert {api.get(f"{HOOKS}/deliveries/{pk}").status_code for pk in retry["example"]["ids"]} == {404}


SCHEMA = {
    "type": "object",
    "required": ["total"],
    "properties": {"total": {"$ref": "#/$defs/money"}, "$ref": {"type": "string"}},
    "$defs": {
        "money": {"type": "object", "required": ["cents"], "properties": {"cents": {"type": "integer"}}}
    },
}
PYTHON_CLIENT = """
import sys
from client import AuthenticatedClient, models
from client.api.deliveries import deliveries_list
from client.api.events import events_create, events_list
from client.api.subscriptions import subscriptions_create

url, key, client_id, hook = sys.argv[1:]
api = AuthenticatedClient(url, key)
new = models.NewSubscriptionRequest(name="Python", url=hook, client_id=client_id)
assert subscriptions_create.sync(client=api, body=new).data.secret
event = models.NewEventRequest(type_="shop.paid", client_id=client_id, data={"total": {"cents": 1}})
event_id = events_create.sync(client=api, body=event).data.event_id
assert events_list.sync(client=api, client_id=client_id).data.list_[0].event_id == event_id
assert deliveries_list.sync(client=api, event_id=event_id).data.total == 1
"""
TYPESCRIPT_CLIENT = """
import createClient from "openapi-fetch";
import type { paths, webhooks } from "./schema.js";

declare const process: { argv: string[] };
const [baseUrl, key, clientId, url] = process.argv.slice(2);
const api = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}` } });
type Paid = webhooks["shop.paid"]["post"]["requestBody"]["content"]["application/json"]["data"];
// @ts-expect-error
const wrong: Paid = { total: { cents: "2" } };
const data: Paid = { total: { cents: 2 } };
const hook = await api.POST("/api/app-webhooks", { body: { name: "TypeScript", url, clientId } });
const event = await api.POST("/api/events", { body: { type: "shop.paid", clientId, data } });
const list = await api.GET("/api/events", { params: { query: { clientId } } });
if (!hook.data!.data.secret || list.data!.data.list[0].eventId !== event.data!.data.eventId) throw list;
"""


@pytest.mark.parametrize("stack", ["procfile"], indirect=True)
def test_generated_clients_publish_subscribe_and_list(stack, api, app, receiver, node, tmp_path):
    if not (modules := ROOT / ".venv/generators/node_modules").exists():
        pytest.skip("needs npm, with which `make test` installs the TypeScript generator")
    api.define_event_type("shop.paid", schema=SCHEMA, example={"total": {"cents": 1}})
    (tmp_path / "schema.json").write_bytes(api.get("/api/schema").content)
    (tmp_path / "node_modules").symlink_to(modules)
    (tmp_path / "use.py").write_text(PYTHON_CLIENT)
    (tmp_path / "use.mts").write_text(TYPESCRIPT_CLIENT)
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    arguments, python = [stack.url, stack.key, app.client_id, receiver.url()], python_of("tools")
    generate = (
        "generate --path schema.json --meta none --output-path client --config config.json --fail-on-warning"
    )

    for command in (
        [python, "-m", "openapi_python_client", *generate.split()],
        [python, "use.py", *arguments],
        [node, "node_modules/.bin/openapi-typescript", "schema.json", "-o", "schema.d.ts"],
        [
            node,
            "node_modules/.bin/tsc",
            "--strict",
            "--module",
            "nodenext",
            "--target",
            "es2022",
            "--skipLibCheck",
            "use.mts",
        ],
        [node, "use.mjs", *arguments],
    ):
        result = subprocess.run(command, env={}, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]

    assert sorted(one.json["data"]["total"]["cents"] for one in receiver.wait(count=3)) == [1, 2, 2]


@pytest.mark.parametrize("stack", ["embedded"], indirect=True)
def test_a_keyword_that_a_schemas_draft_ignores_does_not_break_the_document(api):
    api.define_event_type(
        "odd.defs", schema={"$schema": "http://json-schema.org/draft-07/schema#", "$defs": []}
    )

    assert "odd.defs" in api.get("/api/schema").text
    api.delete("/api/event-types/odd.defs")
