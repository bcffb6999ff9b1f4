"""The gate's checks, and the events that they raise."""

from collections import Counter

from tests.contract.checks import HOOKS, SECRET, TASKS, at_once, refusal, task_refusal
from tests.harness.api import AGENT, Api, data_of


def watch(api, app, receiver):
    """Subscribes with the platform's key, which uses no quota."""
    return data_of(api.post(HOOKS, {"clientId": app.client_id, "name": "Watch", "url": receiver.url()}))


def raised(api, app):
    """Events are committed before the call that raised them is answered."""
    events = [data_of(api.get(f"/api/events/{row['eventId']}")) for row in reversed(app.deliveries())]
    return [(event["type"], event["data"]) for event in events]


def test_a_missing_scope_and_a_failed_call_are_raised_without_their_query(api, app, receiver):
    hook = watch(api, app, receiver)

    data_of(app.api.get(HOOKS))
    refusal(app.api.post("/api/events?token=hush", {}), 403)
    refusal(app.api.get(f"{HOOKS}/0?token=hush"), 400)
    task_refusal(app.api.get(f"{TASKS}/none"), 404, "not_found")
    task_refusal(app.api.get(api.make_app().make_task().path), 403, "forbidden")

    assert raised(api, app) == [
        ("app.scope.denied", {"method": "POST", "path": "/api/events", "scope": "open:event:publish"}),
        ("app.call.failed", {"method": "GET", "path": f"{HOOKS}/0", "statusCode": 400}),
        ("app.call.failed", {"method": "GET", "path": f"{TASKS}/none", "statusCode": 404}),
    ]
    assert all(request.is_signed_with(hook["secret"]) for request in receiver.wait(count=3))


def test_each_of_those_is_raised_at_most_sixty_times_a_minute(api, app, receiver):
    watch(api, app, receiver)

    for _ in range(7):
        at_once(app.api, [("GET", f"{HOOKS}/0", None), ("GET", "/api/apps", None)] * 10)

    assert Counter(row["eventType"] for row in app.deliveries()) == {
        "app.call.failed": 60,
        "app.scope.denied": 60,
    }


def test_a_quota_warns_at_80_and_95_percent_once_and_then_refuses(api, receiver):
    app = api.make_app(quota={"daily": 20})
    watch(api, app, receiver)

    answers = [app.api.get(HOOKS) for _ in range(23)]

    assert [answer.status_code for answer in answers] == [200] * 20 + [429] * 3
    assert refusal(answers[-1], 429).startswith("quota.daily")
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 86_400
    warning = {"dimension": "daily", "limit": 20}
    assert raised(api, app) == [
        ("app.quota.warning", warning | {"used": 16, "percentage": 80, "threshold": 80}),
        ("app.quota.warning", warning | {"used": 19, "percentage": 95, "threshold": 95}),
        ("app.quota.exceeded", {"limit": "daily", "value": 20}),
    ]
    task_refusal(app.api.get(f"{TASKS}/none"), 429, "rate_limited")


def test_calls_a_second_are_capped(api, receiver):
    app = api.make_app(quota={"qps": 1})
    watch(api, app, receiver)

    answers = at_once(app.api, [("GET", HOOKS, None)] * 20)

    assert {answer.status_code for answer in answers} == {200, 429}
    assert raised(api, app) == [("app.quota.exceeded", {"limit": "qps", "value": 1})]


def test_failed_calls_use_quota_and_denied_ones_do_not(api):
    app = api.make_app(quota={"monthly": 2})

    paths = ["/api/apps"] * 3 + [f"{HOOKS}/0", HOOKS, HOOKS]

    assert [app.api.get(path).status_code for path in paths] == [403, 403, 403, 404, 200, 429]


def test_a_new_period_starts_a_new_count(stack, api):
    app = api.make_app(quota={"daily": 1})
    assert [app.api.get(HOOKS).status_code for _ in range(2)] == [200, 429]

    stack.query("UPDATE openplatform_usage SET daily_period = daily_period - 1")

    assert [app.api.get(HOOKS).status_code for _ in range(2)] == [200, 429]


def test_a_spent_quota_never_blocks_disabling_or_changing_a_secret(api, receiver):
    app = api.make_app(quota={"daily": 2})
    path, task = f"{HOOKS}/{app.subscribe(receiver.url())['id']}", app.make_task()
    webhook = task.register(receiver.url())

    refusal(app.api.put(path, {"name": "New"}), 429)
    task_refusal(app.api.post(f"{task.path}/webhooks", {"url": receiver.url("/new")}), 429, "rate_limited")
    data_of(app.api.post(f"{path}/regenerate-secret"))
    data_of(app.api.put(path, {"status": "disabled"}))
    assert task.register(receiver.url(), secret=SECRET)["has_secret"]
    assert app.api.delete(f"{task.path}/webhooks/{webhook['webhook_id']}").status_code == 204


def test_a_spent_quota_lets_no_other_change_ride_along(api, receiver):
    app = api.make_app(quota={"daily": 2})
    hook = app.subscribe(
        receiver.url(), events=["cms.*"], headers={"X-Token": "hush"}, filter={"a": 1}, bodyTemplate=[0]
    )
    task = app.make_task()
    path, shown = f"{HOOKS}/{hook['id']}", app.subscription(hook["id"])

    def set_config(url):
        params = {"taskId": task.id, "id": "mine", "url": url, "token": "new"}
        call = {"jsonrpc": "2.0", "id": 1, "method": "CreateTaskPushNotificationConfig", "params": params}
        return app.api.post(f"/a2a/{AGENT}", call)

    assert "result" in set_config(receiver.url()).json()
    look_alikes = {"filter": {"a": True}}, {"bodyTemplate": [False]}
    for more in (
        {"name": "New"},
        {"url": receiver.url("/new")},
        {"headers": {}},
        {"unheard": 1},
        *look_alikes,
    ):
        assert "nothing else" in refusal(app.api.put(path, {"status": "disabled", **more}), 429)
    assert app.subscription(hook["id"]) == shown
    assert set_config(receiver.url("/new")).status_code == 429
    assert set_config(receiver.url()).json()["result"]["url"] == receiver.url()
    assert data_of(app.api.put(path, shown | {"status": "disabled"}))["status"] == "disabled"


def test_a_call_that_is_refused_with_429_uses_no_quota(api):
    app = api.make_app(quota={"qps": 1, "monthly": 1000})

    statuses = Counter(answer.status_code for answer in at_once(app.api, [("GET", HOOKS, None)] * 20))

    assert statuses[429]
    for cap in (statuses[200] + 1, statuses[200] + 2):
        data_of(api.put(f"/api/apps/{app.client_id}", {"quota": {"qps": 0, "monthly": cap}}))
        assert [app.api.get(HOOKS).status_code for _ in range(3)] == [200, 429, 429]


def test_counts_hold_across_web_processes_a_restart_and_a_redis_outage(make_procfile, receiver):
    stack = make_procfile(webs=2, workers=0, beats=0)
    app = stack.api.make_app(quota={"monthly": 30})
    watch(stack.api, app, receiver)

    def statuses(calls):
        answers = [at_once(Api(url, app.key), [("GET", HOOKS, None)] * calls) for url in stack.urls]
        return Counter(answer.status_code for some in answers for answer in some)

    assert statuses(10) == {200: 20}
    stack.redis.stop()
    stack.restart()

    assert statuses(10) == {200: 10, 429: 10}
    assert Counter(kind for kind, _ in raised(stack.api, app)) == {
        "app.quota.warning": 2,
        "app.quota.exceeded": 1,
    }
