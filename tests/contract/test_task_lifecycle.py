"""Tasks, their statuses, and what each transition sends."""

import re
import uuid
from itertools import pairwise

from tests.contract.checks import TASKS, at_once, task_refusal
from tests.harness.api import AGENT, data_of, unique
from tests.harness.receiver import HOLD, Reply

FINAL = ["completed", "failed", "canceled", "timeout", "rejected"]


def test_a_new_task_is_queued_and_its_owner_can_read_it(api, app):
    task = data_of(api.post(TASKS, {"client_id": app.client_id}), 201)
    assert uuid.UUID(task["task_id"])
    assert task["context_id"] == task["task_id"]
    assert (task["status"], task["final"], task["agent_id"]) == ("queued", False, AGENT)
    assert app.api.get(f"{TASKS}/{task['task_id']}").json() == {"success": True, "data": task}


def test_a_task_id_is_taken_once_for_an_agent(api, app):
    fields = {"client_id": app.client_id, "task_id": unique("job.1")}
    answers = at_once(api, [("POST", TASKS, fields)] * 4)
    assert sorted(answer.status_code for answer in answers) == [201, 409, 409, 409]
    assert task_refusal(api.post(TASKS, fields), 409, "conflict").startswith("task_id")
    data_of(api.post("/api/v1/agents/another/tasks", fields), 201)


def test_each_transition_is_delivered_with_final_on_the_last(app, receiver):
    task = app.make_task(context_id="Ж😱")
    webhook = task.register(receiver.url())
    statuses = ["running", "input_required", "auth_required", "queued", "completed"]
    reported = [task.report(status) for status in statuses]
    requests = receiver.wait(count=5)
    assert [request.json for request in requests] == [
        {
            "type": "task_status",
            "task_id": task.id,
            "context_id": "Ж😱",
            "status": status,
            "final": status == "completed",
            "timestamp": answer["updated_at"],
        }
        for status, answer in zip(statuses, reported, strict=True)
    ]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", requests[0].json["timestamp"])
    assert len(task.wait_for_deliveries(webhook["webhook_id"], 5)) == 5


def test_a_final_status_can_be_repeated_but_never_left(api, app):
    for status in FINAL:
        task = app.make_task()
        ended = task.report(status)
        assert (ended["status"], ended["final"]) == (status, True)
        assert task.report(status) == ended
        assert status in task_refusal(api.post(f"{task.path}/status", {"status": "running"}), 409, "conflict")


def test_repeating_a_status_sends_nothing_and_cancelled_is_read_as_canceled(app, receiver):
    task = app.make_task()
    webhook = task.register(receiver.url())
    for status in ("queued", "running", "running", "cancelled", "canceled"):
        task.report(status)
    assert len(task.deliveries(webhook["webhook_id"])) == 2
    assert [request.json["status"] for request in receiver.wait(count=2)] == ["running", "canceled"]


def test_a_webhook_gets_later_transitions_only_or_the_final_state_at_once(app, receiver):
    task = app.make_task()
    task.report("running")
    early = task.register(receiver.url("/early"))
    assert task.deliveries(early["webhook_id"]) == []
    task.report("completed")
    late = task.register(receiver.url("/late"))
    task.register(receiver.url("/late"), token="set-again")
    assert receiver.wait("/late")[0].body == receiver.wait("/early")[0].body
    assert len(task.deliveries(late["webhook_id"])) == len(task.deliveries(early["webhook_id"])) == 1


def test_racing_reports_give_one_history_that_every_webhook_gets_in_order(api, app, receiver):
    task = app.make_task()
    paths = ["/one", "/two"]
    for path in paths:
        task.register(receiver.script(path, Reply(delay=0.005)))
    statuses = ["running", "input_required", "auth_required"] * 6 + FINAL
    answers = at_once(api, [("POST", f"{task.path}/status", {"status": status}) for status in statuses])

    assert {answer.status_code for answer in answers} == {200, 409}
    accepted = [answer.json()["data"] for answer in answers if answer.ok]
    history = sorted({(state["updated_at"], state["status"]) for state in accepted})
    assert sum(state["final"] for state in accepted) == 1
    assert history[-1][1] == data_of(api.get(task.path))["status"] in FINAL
    assert all(before[0] < after[0] and before[1] != after[1] for before, after in pairwise(history))
    for path in paths:
        arrived = receiver.wait(path, len(history))
        assert [(request.json["timestamp"], request.json["status"]) for request in arrived] == history


def test_a_registration_that_races_the_final_report_gets_the_final_state_once(api, app, receiver):
    for task in [app.make_task() for _ in range(3)]:
        calls = [("POST", f"{task.path}/webhooks", {"url": receiver.url(f"/{n}")}) for n in range(4)]
        answers = at_once(api, [*calls, ("POST", f"{task.path}/status", {"status": "completed"})])
        assert [len(task.deliveries(data_of(one, 201)["webhook_id"])) for one in answers[:-1]] == [1] * 4
    assert [request.json["final"] for request in receiver.wait(count=12)] == [True] * 12


def test_a_transition_waits_for_the_first_attempt_before_it_but_other_tasks_do_not(app, receiver):
    slow, other = app.make_task(), app.make_task()
    slow.register(receiver.script("/slow", HOLD))
    other.register(receiver.url("/other"))
    slow.report("running")
    slow.report("completed")
    other.report("running")
    receiver.wait("/other")
    receiver.wait("/slow")
    receiver.release()
    first, second = receiver.wait("/slow", 2)[:2]
    assert (first.json["status"], second.json["status"]) == ("running", "completed")
    assert second.arrived >= first.ended


def test_a_transition_has_five_requests_in_flight_and_no_more(app, receiver):
    task = app.make_task()
    url = receiver.script("/held", HOLD)
    for number in range(8):
        task.register(f"{url}?n={number}")
    task.report("completed")
    receiver.wait(count=5)
    receiver.release()
    receiver.wait(count=8)
    assert receiver.peak() == 5


def test_a_deleted_apps_tasks_are_gone_and_their_ids_are_free(api, app, receiver):
    hooked, bare = app.make_task(), app.make_task()
    hooked.register(receiver.url("/old"))
    data_of(api.delete(f"/api/apps/{app.client_id}"))
    heir = api.make_app(clientId=app.client_id)
    for task in (hooked, bare):
        task_refusal(heir.api.get(task.path), 404, "not_found")
        task_refusal(heir.api.get(f"{task.path}/webhooks"), 404, "not_found")
        task_refusal(api.post(f"{task.path}/status", {"status": "running"}), 404, "not_found")

    again = heir.make_task(task_id=hooked.id)
    assert data_of(heir.api.get(f"{again.path}/webhooks")) == {"webhooks": []}
    again.register(receiver.url("/new"))
    again.report("completed")
    assert [request.path for request in receiver.wait()] == ["/new"]
