"""Continuous publishing on both contracts, by clients that repeat each call until it is accepted."""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import requests

from tests.harness.api import AGENT, EVENT_TYPE, unique
from tests.harness.receiver import Receiver, Reply
from tests.harness.waiting import eventually

FANNED_OUT = ("/quick", "/slow", "/flaky")
ORDERED = "/ordered"
UNREACHABLE = "unreachable"
PATIENCE = 90


def is_turned_away(request):
    """One event in eight fails its first attempt, so that retries are under way too."""
    return (
        request.path in ("/flaky", ORDERED)
        and request.headers["X-Zenith-Attempt"] == "1"
        and request.event_id[-1] in "07"
    )


def _answer(request):
    return Reply(503 if is_turned_away(request) else 200, delay=0.1 if request.path == "/slow" else 0)


class Traffic:
    """`accepted` holds a (path, event id) for each delivery that is owed. A task has a path to itself."""

    def __init__(self, stack, *, batch=4, pause=0.1):
        self.stack = stack
        self.accepted = []
        # The ordering key of each event that went to ORDERED.
        self.keys = {}
        self.events = 0
        self.refusals = Counter()
        self.slowest_answer = 0.0
        self._batch, self._pause = batch, pause
        self._stopping = threading.Event()
        self._abandoned = False

    def __enter__(self):
        with ExitStack() as cleanup:
            self.receiver = cleanup.enter_context(Receiver())
            for path in (*FANNED_OUT, ORDERED):
                self.receiver.script(path, _answer)
            self._app, self._ordered_app = self.stack.api.make_app(), self.stack.api.make_app()
            for path in FANNED_OUT:
                self._app.subscribe(self.receiver.url(path))
            self._ordered_app.subscribe(self.receiver.url(ORDERED), ordered=True)
            threads = cleanup.enter_context(ThreadPoolExecutor())
            self._clients = [threads.submit(self._publish_events), threads.submit(self._finish_tasks)]
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._abandoned = True
        self._stopping.set()
        self._cleanup.close()

    def stop(self):
        self._stopping.set()
        for client in self._clients:
            client.result()

    def wait_for_acceptance(self):
        before = self.events
        eventually(
            lambda: self.events > before or any(client.done() for client in self._clients),
            PATIENCE,
            what="an event to be accepted",
        )
        for client in self._clients:
            if client.done():
                raise RuntimeError("a client gave up") from client.exception()

    def wait_for_flow(self):
        """Until a publish has been accepted, and a request has arrived since."""
        self.wait_for_acceptance()
        since = time.monotonic()
        eventually(
            lambda: any(request.arrived > since for request in self.receiver.requests()[-1:]),
            PATIENCE,
            what="deliveries to flow",
        )

    def catch_a_request(self, path):
        """Returns the next request to `path`, which gets no answer until `receiver.release()`."""
        caught = []
        self.receiver.script(
            path, lambda request: caught.append(request) or Reply(_answer(request).status, hold=True), _answer
        )
        return eventually(lambda: caught, PATIENCE, what=f"a request to {path}")[0]

    def _publish_events(self):
        keys = itertools.cycle([None, *map(str, range(self._batch // 5 + 1))])
        with self.stack.api.with_key(self.stack.key) as api:
            while not self._stopping.wait(self._pause):
                ordered = list(itertools.islice(keys, max(self._batch // 4, 1)))
                apps = [self._ordered_app] * len(ordered) + [self._app] * (self._batch - len(ordered))
                events = [
                    {
                        "type": EVENT_TYPE,
                        "clientId": app.client_id,
                        "data": 1,
                        "idempotencyKey": unique("key"),
                        "orderingKey": key,
                    }
                    for app, key in itertools.zip_longest(apps, ordered)
                ]
                stored = self._insist(api, "/api/events/batch", {"events": events}, 202)["events"]
                ids = [event["eventId"] for event in stored]
                self.keys.update(zip(ids, ordered, strict=False))
                self.accepted += itertools.product([ORDERED], ids[: len(ordered)])
                self.accepted += itertools.product(FANNED_OUT, ids[len(ordered) :])
                self.events += len(stored)

    def _finish_tasks(self):
        tasks = f"/api/v1/agents/{AGENT}/tasks"
        with self.stack.api.with_key(self.stack.key) as api:
            while not self._stopping.wait(2 * self._pause):
                task = unique("task")
                # 409: an earlier try got through, and its answer was lost.
                self._insist(api, tasks, {"client_id": self._app.client_id, "task_id": task}, 201, 409)
                self._insist(api, f"{tasks}/{task}/webhooks", {"url": self.receiver.url(f"/{task}")}, 201)
                self._insist(api, f"{tasks}/{task}/status", {"status": "completed"}, 200)
                self.accepted.append((f"/{task}", None))

    def _insist(self, api, path, body, *statuses):
        give_up_at = time.monotonic() + PATIENCE
        while time.monotonic() < give_up_at and not self._abandoned:
            began = time.monotonic()
            try:
                response = api.post(path, body)
            except requests.RequestException:
                self.refusals[UNREACHABLE] += 1
            else:
                self.slowest_answer = max(self.slowest_answer, time.monotonic() - began)
                if response.status_code in statuses:
                    return response.json().get("data")
                assert response.status_code >= 500, response.text
                self.refusals[response.status_code] += 1
            time.sleep(0.1)
        raise AssertionError(f"{path} was never accepted: {self.refusals}")
