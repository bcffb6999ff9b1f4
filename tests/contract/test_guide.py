"""The receivers in docs/receiving.md, run as they stand against real deliveries."""

import re
import socket
import sys

import pytest

from tests.contract.checks import HOOKS, SECRET, on_procfile
from tests.harness.api import Api, data_of, eventually
from tests.harness.installation import ROOT
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.processes import Process

pytestmark = on_procfile
OLD, NEW, UNKNOWN = (f"{SECRET}-{name}" for name in ("old", "new", "unknown"))


@pytest.fixture(params=["python", "js"])
def sample(request, tmp_path):
    """Not started. It holds the secrets OLD and SECRET."""
    [code] = re.findall(rf"```{request.param}\n(.*?)```", (ROOT / "docs/receiving.md").read_text(), re.DOTALL)
    is_python, port = request.param == "python", free_port()
    script = tmp_path / ("receiver.py" if is_python else "receiver.mjs")
    script.write_text(code)
    command = [sys.executable if is_python else request.getfixturevalue("node"), str(script)]
    process = Process("sample", command, tmp_path, {"WEBHOOK_SECRETS": f"{SECRET},{OLD}", "PORT": str(port)})
    process.url = f"http://{LOOPBACK}:{port}"
    process.is_ready = lambda: _listens(port)
    yield process
    process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def test_a_sample_takes_any_one_of_several_signatures_refuses_others_and_drops_duplicates(app, sample):
    sample.start()
    rotating = app.subscribe(sample.url, secret=OLD)
    data_of(
        app.api.post(f"{HOOKS}/{rotating['id']}/regenerate-secret", {"secret": NEW, "overlapSeconds": 600})
    )
    app.subscribe(sample.url, secret=SECRET)
    app.subscribe(sample.url, secret=UNKNOWN)

    event_id = app.publish({"text": "Ж😱", "price": 1.10})

    app.wait_for_deliveries(2)
    assert app.wait_for_deliveries(status="failed")[0]["responseStatus"] == 401
    assert re.findall("new event (.*)", sample.log()) == [event_id]
    for header in ("", "t=x,v1=", "t=1,v1=00", f"t={'9' * 400},v1"):
        assert (
            Api(sample.url).post("/", data=b"{}", headers={"X-Zenith-Signature": header}).status_code == 401
        )


def test_a_sample_takes_a_tasks_first_attempts_retries_and_redeliveries(app, sample):
    task = app.make_task()
    webhook_id = task.register(sample.url, secret=SECRET)["webhook_id"]
    task.report("running")
    [dead] = task.wait_for_deliveries(webhook_id, status="dead_letter")
    sample.start()
    task.register(sample.url, secret=UNKNOWN)
    task.report("input_required")
    eventually(lambda: task.deliveries(webhook_id)[0]["last_response_status"] == 401)

    task.register(sample.url, secret=SECRET)
    task.report("completed")
    app.api.post(f"{task.path}/webhooks/{webhook_id}/deliveries/{dead['delivery_id']}/redeliver")

    assert max(row["attempt_num"] for row in task.wait_for_deliveries(webhook_id, 3)) > 1
    assert sorted(re.findall(r"new event \S+ (\w+)", sample.log())) == [
        "completed",
        "input_required",
        "running",
    ]
