"""A2A 1.0, with the official SDK as the referee."""

import asyncio

import httpx
import pytest
from a2a import types
from a2a.client.transports import JsonRpcTransport
from a2a.utils.errors import InvalidParamsError, TaskNotFoundError
from google.protobuf.json_format import Parse

from tests.harness.api import AGENT

RPC = f"/a2a/{AGENT}"


def call(app, method, request):
    async def run():
        headers = {"Authorization": f"Bearer {app.key}", "A2A-Version": "1.0"}
        async with httpx.AsyncClient(headers=headers, trust_env=False) as http:
            client = JsonRpcTransport(http, types.AgentCard(), app.api.url + RPC)
            return await getattr(client, method)(request)

    return asyncio.run(run())


def create(app, task, url, **fields):
    config = types.TaskPushNotificationConfig(task_id=task.id, url=url, **fields)
    return call(app, "create_task_push_notification_config", config)


def test_the_sdks_client_creates_gets_lists_and_deletes_a_config(app, receiver):
    task = app.make_task()
    task.register(receiver.url())

    def get(config):
        request = types.GetTaskPushNotificationConfigRequest(task_id=task.id, id=config.id)
        return call(app, "get_task_push_notification_config", request)

    def listed(**paging):
        request = types.ListTaskPushNotificationConfigsRequest(task_id=task.id, **paging)
        return call(app, "list_task_push_notification_configs", request)

    made, named = (
        create(app, task, receiver.url(), token="hush"),
        create(app, task, receiver.url("/2"), id="mine"),
    )

    assert (made.task_id, made.url, made.token, named.id) == (task.id, receiver.url(), "", "mine")
    assert get(made) == made
    first = listed(page_size=1)
    assert [*first.configs, *listed(page_token=first.next_page_token).configs] == [made, named]
    request = types.DeleteTaskPushNotificationConfigRequest(task_id=task.id, id=made.id)
    call(app, "delete_task_push_notification_config", request)
    assert list(listed().configs) == [named]
    with pytest.raises(TaskNotFoundError):
        get(made)
    with pytest.raises(InvalidParamsError, match="url"):
        create(app, task, "http://127.0.0.2/")


def test_the_sdks_types_parse_every_status_that_is_delivered(app, receiver):
    authentication = types.AuthenticationInfo(scheme="Basic", credentials="bWU6cHc=")
    expected = {}
    for last, state in {
        "completed": "COMPLETED",
        "failed": "FAILED",
        "canceled": "CANCELED",
        "timeout": "FAILED",
        "rejected": "REJECTED",
    }.items():
        task = app.make_task(context_id="context")
        create(app, task, receiver.url(f"/{task.id}"), token="hush", authentication=authentication)
        for status in ("running", "input_required", "auth_required", "queued", last):
            task.report(status)
        expected[task.id] = ["WORKING", "INPUT_REQUIRED", "AUTH_REQUIRED", "SUBMITTED", state]

    for task_id, states in expected.items():
        requests = receiver.wait(f"/{task_id}", 5)
        updates = [Parse(request.body, types.StreamResponse()).status_update for request in requests]
        assert [types.TaskState.Name(one.status.state) for one in updates] == [
            f"TASK_STATE_{s}" for s in states
        ]
        assert {(one.task_id, one.context_id) for one in updates} == {(task_id, "context")}
        assert dict(requests[0].headers).items() >= {
            ("Content-Type", "application/a2a+json"),
            ("X-A2A-Notification-Token", "hush"),
            ("Authorization", "Basic bWU6cHc="),
            ("X-BeeOS-Webhook-Format", "a2a"),
        }


def test_a_bad_call_gets_json_rpcs_own_error(app):
    def code(**options):
        return app.api.post(RPC, **options).json()["error"]["code"]

    rpc = {
        "jsonrpc": "2.0",
        "id": 7,
        "method": "ListTaskPushNotificationConfigs",
        "params": {"taskId": "none"},
    }

    assert code(data=b"{") == -32700
    assert code(json=rpc | {"jsonrpc": "1.0"}) == -32600
    assert code(json=rpc | {"method": "SendMessage"}) == -32601
    assert code(json=rpc | {"params": {}}) == -32602
    assert code(json=rpc) == -32001
    assert code(json=rpc, headers={"A2A-Version": "0.3"}) == -32009
    assert code(json=rpc | {"method": "tasks/pushNotificationConfig/set"}) == -32009
    assert code(json=rpc | {"method": "message/send"}, headers={"A2A-Version": ""}) == -32009
    assert code(json=rpc | {"method": "message/send"}, headers={"A2A-Version": "1.0"}) == -32601
    assert code(json=rpc, params={"A2A-Version": "0.3"}) == -32009
    assert code(json=rpc | {"unheard": 1}, params={"unheard": 1}) == -32001
    assert app.api.post(RPC, rpc).json()["id"] == 7
