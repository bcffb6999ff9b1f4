"""What the contracts' tests share."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from tests.harness.api import AGENT, data_of, eventually

HOOKS = "/api/app-webhooks"
TASKS = f"/api/v1/agents/{AGENT}/tasks"
SECRET = "wh_sec_0123456789abcdef"
MASK = "••••••••"
EVER = {"since": "2020-01-01T00:00:00Z"}

on_embedded = pytest.mark.parametrize("stack", ["embedded"], indirect=True)
on_procfile = pytest.mark.parametrize("stack", ["procfile"], indirect=True)


def refusal(response, status=400):
    """Checks the app API's error envelope, and returns its message."""
    assert response.status_code == status, response.text
    message = response.json()["message"]
    assert response.json() == {"code": status, "message": message, "data": None}
    return message


def task_refusal(response, status, code):
    """Checks the task API's error envelope, and returns its message."""
    assert response.status_code == status, response.text
    message = response.json()["error"]["message"]
    assert response.json() == {"success": False, "error": {"code": code, "message": message}}
    return message


def at_once(api, calls):
    """Makes each `(method, path, body)` call on a connection of its own."""

    def call(arguments):
        with api.with_key(api.key) as client:
            return client.request(*arguments)

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(call, calls))


def change(app, hook, **fields):
    return data_of(app.api.put(f"{HOOKS}/{hook['id']}", fields))


def run_job(app, hook, kind, span=EVER):
    """Returns the finished job."""
    path = f"{HOOKS}/{hook['id']}"
    job_id = data_of(app.api.post(f"{path}/{kind}", span))["jobId"]

    def finished():
        job = data_of(app.api.get(f"{path}/jobs/{job_id}"))
        return job["status"] != "running" and job

    return eventually(finished)


def seconds_between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()
