"""A thin client for Hooklane's HTTP API, with shortcuts for what most tests set up.

`get`, `post` and the like return the response, whatever its status. Shortcuts insist on success and
return the envelope's `data`.
"""

import uuid
from collections.abc import Iterable
from functools import partialmethod
from typing import Any, Self

import requests

from tests.harness.waiting import PATIENCE, eventually, throughout

__all__ = ["AGENT", "EVENT_TYPE", "Api", "App", "Task", "data_of", "eventually", "throughout", "unique"]

EVENT_TYPE = "order.created"
AGENT = "agent_test"


def unique(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def data_of(response: requests.Response, status: int = 200) -> Any:
    assert response.status_code == status, (
        f"{response.request.method} {response.url} gave {response.status_code}, "
        f"not {status}: {response.text[:1000]}"
    )
    return response.json()["data"]


class Api:
    def __init__(self, url: str, key: str | None = None) -> None:
        self.url = url
        self.key = key
        self.apps: list[App] = []
        self.session = requests.Session()
        self.session.trust_env = False
        if key:
            self.session.headers["Authorization"] = f"Bearer {key}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.session.close()
        for app in self.apps:
            app.api.session.close()

    def with_key(self, key: str | None) -> "Api":
        return Api(self.url, key)

    def request(self, method: str, path: str, json: Any = None, **options: Any) -> requests.Response:
        """`data=` sends raw bytes, as JSON unless `headers` names another content type."""
        if "data" in options:
            options["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
        options = {"timeout": 30, "allow_redirects": False, **options}
        return self.session.request(method, self.url + path, json=json, **options)

    get = partialmethod(request, "GET")
    post = partialmethod(request, "POST")
    put = partialmethod(request, "PUT")
    patch = partialmethod(request, "PATCH")
    delete = partialmethod(request, "DELETE")

    def log_in(self, name: str, password: str) -> None:
        """To the admin."""
        token = self.get("/admin/login/").cookies["csrftoken"]
        form = {"username": name, "password": password, "csrfmiddlewaretoken": token}
        assert self.session.post(f"{self.url}/admin/login/", form, allow_redirects=False).is_redirect

    def list_all(self, path: str, **filters: Any) -> list[Any]:
        rows: list[Any] = []
        number = 0
        while True:
            number += 1
            page = data_of(self.get(path, params={**filters, "page": number, "pageSize": 200}))
            rows += page["list"]
            if len(page["list"]) < 200:
                return rows

    def define_event_type(self, code: str, **fields: Any) -> Any:
        return data_of(self.put(f"/api/event-types/{code}", fields))

    def make_app(self, **fields: Any) -> "App":
        """A new app with a key of the default scopes. EVENT_TYPE can be published from then on."""
        if not self.apps:
            self.define_event_type(EVENT_TYPE)
        fields = {"name": "Test app", "clientId": unique("app"), **fields}
        app = App(self, data_of(self.post("/api/apps", fields))["clientId"])
        self.apps.append(app)
        return app

    def publish(self, **event: Any) -> str:
        """Return the event's id. The caller names its `clientId` or `siteId`."""
        event = {"type": EVENT_TYPE, "data": {"n": 1}, **event}
        return data_of(self.post("/api/events", event), 202)["eventId"]

    def publish_batch(self, events: Iterable[dict[str, Any]]) -> list[str]:
        accepted = data_of(self.post("/api/events/batch", {"events": list(events)}), 202)
        return [event["eventId"] for event in accepted["events"]]


class App:
    """`api` calls with the app's key. Deliveries are read with the platform's, which uses no quota."""

    def __init__(self, platform: Api, client_id: str) -> None:
        self.platform = platform
        self.client_id = client_id
        self.key = self.make_key()["key"]
        self.api = platform.with_key(self.key)

    def make_key(self, **fields: Any) -> Any:
        return data_of(self.platform.post(f"/api/apps/{self.client_id}/keys", fields))

    def subscribe(self, url: str, **fields: Any) -> Any:
        return data_of(self.api.post("/api/app-webhooks", {"name": "Test hook", "url": url, **fields}))

    def subscription(self, subscription_id: int) -> Any:
        return data_of(self.platform.get(f"/api/app-webhooks/{subscription_id}"))

    def publish(self, data: Any = "sample", **fields: Any) -> str:
        return self.platform.publish(clientId=self.client_id, data=data, **fields)

    def publish_many(self, payloads: Iterable[Any], **fields: Any) -> list[str]:
        common = {"type": EVENT_TYPE, "clientId": self.client_id, **fields}
        return self.platform.publish_batch({**common, "data": data} for data in payloads)

    def deliveries(self, **filters: Any) -> list[Any]:
        return self.platform.list_all("/api/app-webhooks/deliveries", clientId=self.client_id, **filters)

    def delivery(self, delivery_id: int) -> Any:
        return data_of(self.platform.get(f"/api/app-webhooks/deliveries/{delivery_id}"))

    def wait_for_deliveries(
        self, count: int = 1, status: str = "success", timeout: float = PATIENCE, **filters: Any
    ) -> list[Any]:
        return _wait_for_status(lambda: self.deliveries(**filters), count, status, timeout)

    def make_task(self, agent: str = AGENT, **fields: Any) -> "Task":
        path = f"/api/v1/agents/{agent}/tasks"
        created = data_of(self.platform.post(path, {"client_id": self.client_id, **fields}), 201)
        return Task(self, created["task_id"], f"{path}/{created['task_id']}")


class Task:
    def __init__(self, app: App, task_id: str, path: str) -> None:
        self.app = app
        self.id = task_id
        self.path = path

    def report(self, status: str) -> Any:
        return data_of(self.app.platform.post(f"{self.path}/status", {"status": status}))

    def register(self, url: str, **fields: Any) -> Any:
        return data_of(self.app.api.post(f"{self.path}/webhooks", {"url": url, **fields}), 201)

    def deliveries(self, webhook_id: str) -> list[Any]:
        response = self.app.api.get(f"{self.path}/webhooks/{webhook_id}/deliveries", params={"limit": 200})
        return data_of(response)["deliveries"]

    def wait_for_deliveries(
        self, webhook_id: str, count: int = 1, status: str = "succeeded", timeout: float = PATIENCE
    ) -> list[Any]:
        return _wait_for_status(lambda: self.deliveries(webhook_id), count, status, timeout)


def _wait_for_status(read: Any, count: int, status: str, timeout: float) -> list[Any]:
    def reached() -> list[Any]:
        rows = read()
        matching = [row for row in rows if row["status"] == status]
        assert len(matching) >= count, f"{len(matching)} of {len(rows)} are; the newest: {rows[:3]}"
        return matching

    return eventually(reached, timeout, what=f"{count} deliveries to be {status!r}")
