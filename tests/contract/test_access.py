"""Who may call each route, and that no credential is kept or logged in the clear."""

import re
from itertools import product

from django.urls import get_resolver, resolve

from tests.contract.checks import EVER, HOOKS, on_procfile, run_job
from tests.harness.api import AGENT, EVENT_TYPE, data_of, eventually
from tests.harness.receiver import Reply

VIEW, MANAGE = "open:webhook:view", "open:webhook:manage"
APPS, PUBLISH, WRITE, METRICS = (
    "open:app:manage",
    "open:event:publish",
    "open:task:write",
    "open:metrics:view",
)
TASK = "/api/v1/agents/{agent}/tasks/{task}"
# The portal's routes have tests of their own.
PUBLIC = {"portal/", "healthz", "readyz", "api/schema", "api/docs", ""}
# Another app's key gets 200, but none of the owner's rows.
OWN_ROWS_ONLY = "own rows only"
BY_APP = (HOOKS, HOOKS + "/deliveries", "/api/notifications", "/api/events")

# Method, path, the scopes of which a key needs one, and what another app's key gets.
ROUTES = [
    ("GET", HOOKS, [VIEW], OWN_ROWS_ONLY),
    ("POST", HOOKS, [MANAGE], 403),
    ("GET", HOOKS + "/events", [], OWN_ROWS_ONLY),
    ("GET", HOOKS + "/{hook}", [VIEW], 404),
    ("PUT", HOOKS + "/{hook}", [MANAGE], 404),
    ("PATCH", HOOKS + "/{hook}", [MANAGE], 404),
    ("DELETE", HOOKS + "/{hook}", [MANAGE], 404),
    ("POST", HOOKS + "/{hook}/regenerate-secret", [MANAGE], 404),
    ("POST", HOOKS + "/{hook}/test", [MANAGE], 404),
    *(("POST", f"{HOOKS}/{{hook}}/{verb}", [MANAGE], 404) for verb in ("catch-up", "pull", "ack")),
    ("POST", HOOKS + "/deliveries/{delivery}/resend", [MANAGE], 404),
    ("GET", "/api/events", [VIEW, PUBLISH], OWN_ROWS_ONLY),
    ("GET", "/api/events/batch", [VIEW, PUBLISH], 404),
    *(("DELETE", f"/api/events/{event}", [APPS], 403) for event in ("{event}", "batch")),
    ("GET", "/api/apps/{app}/usage", [APPS], 404),
    ("POST", "/api/portal-links", [MANAGE], 403),
    ("DELETE", "/api/apps/{app}/portal-links", [APPS, MANAGE], 404),
    ("POST", HOOKS + "/{hook}/recover", [MANAGE], 404),
    ("POST", HOOKS + "/{hook}/replay-missed", [MANAGE], 404),
    ("GET", HOOKS + "/{hook}/jobs/{job}", [VIEW], 404),
    ("GET", HOOKS + "/{hook}/events/{event}", [VIEW], 404),
    ("GET", HOOKS + "/deliveries", [VIEW], OWN_ROWS_ONLY),
    ("GET", HOOKS + "/deliveries/{delivery}", [VIEW], 404),
    ("POST", HOOKS + "/deliveries/{delivery}/retry", [MANAGE], 404),
    ("POST", HOOKS + "/deliveries/batch-retry", [MANAGE], OWN_ROWS_ONLY),
    ("GET", "/api/notifications", [VIEW], OWN_ROWS_ONLY),
    ("POST", "/api/events", [PUBLISH], 403),
    ("POST", "/api/events/batch", [PUBLISH], 403),
    ("GET", "/api/events/{event}", [VIEW, PUBLISH], 404),
    ("GET", "/api/event-types", [], OWN_ROWS_ONLY),
    ("GET", "/api/event-types/app.test", [], OWN_ROWS_ONLY),
    *((method, "/api/event-types/app.test", [APPS], 403) for method in ("PUT", "DELETE")),
    *((method, "/api/apps", [APPS], 403) for method in ("GET", "POST")),
    *((method, "/api/apps/{app}", [APPS], 403) for method in ("GET", "PUT", "PATCH", "DELETE")),
    *((method, "/api/apps/{app}/keys", [APPS], 403) for method in ("GET", "POST")),
    ("DELETE", "/api/apps/{app}/keys/{key}", [APPS], 403),
    ("POST", "/api/v1/agents/{agent}/tasks", [WRITE], 403),
    ("GET", TASK, [VIEW, WRITE], 403),
    ("POST", TASK + "/status", [WRITE], 403),
    ("GET", TASK + "/webhooks", [VIEW], 403),
    ("POST", TASK + "/webhooks", [MANAGE], 403),
    ("DELETE", TASK + "/webhooks/{webhook}", [MANAGE], 403),
    ("GET", TASK + "/webhooks/{webhook}/deliveries", [VIEW], 403),
    ("POST", TASK + "/webhooks/{webhook}/deliveries/{dead_letter}/redeliver", [MANAGE], 403),
    ("POST", "/a2a/{agent}", [MANAGE], 403),
    ("GET", "/metrics", [METRICS], 403),
]


def methods_of(view):
    methods = getattr(view, "actions", None) or [
        m for m in view.cls.http_method_names if hasattr(view.cls, m)
    ]
    return {method.upper() for method in methods} - {"HEAD"}


def test_every_route_has_its_row():
    patterns = [
        pattern
        for entry in get_resolver().url_patterns
        if str(entry.pattern) != "admin/"
        for pattern in getattr(entry, "url_patterns", [entry])
        if str(pattern.pattern) not in PUBLIC
    ]
    served = {(method, pattern.callback) for pattern in patterns for method in methods_of(pattern.callback)}

    sample = {"{event}": "00000000-0000-0000-0000-000000000000"}
    paths = [
        (method, re.sub(r"{\w+}", lambda name: sample.get(name[0], "1"), path)) for method, path, *_ in ROUTES
    ]

    assert {(method, resolve(path).func) for method, path in paths} == served


@on_procfile
def test_each_route_refuses_no_key_a_revoked_key_a_missing_scope_and_another_app(stack, api, app, receiver):
    hook = app.subscribe(receiver.script("/hook", 404), events=[EVENT_TYPE])
    job = run_job(app, hook, "recover")
    event_id, task, revoked = app.publish(), app.make_task(), app.make_key()
    webhook_id = task.register(receiver.url("/hook"))["webhook_id"]
    task.report("running")
    [delivery], [dead] = (
        app.wait_for_deliveries(status="failed"),
        task.wait_for_deliveries(webhook_id, 1, "dead_letter"),
    )
    data_of(api.delete(f"/api/apps/{app.client_id}/keys/{revoked['id']}"))
    ids = {
        "app": app.client_id,
        "key": app.make_key()["id"],
        "hook": hook["id"],
        "job": job["jobId"],
        "event": event_id,
        "delivery": delivery["id"],
        "agent": AGENT,
        "task": task.id,
        "webhook": webhook_id,
        "dead_letter": dead["delivery_id"],
    }
    rpc = {"method": "CreateTaskPushNotificationConfig", "params": {"taskId": task.id, "url": receiver.url()}}
    bodies = {
        HOOKS: {"clientId": app.client_id, "name": "Theirs", "url": receiver.url()},
        "/api/portal-links": {"clientId": app.client_id},
        HOOKS + "/{hook}/recover": EVER,
        HOOKS + "/{hook}/replay-missed": EVER,
        HOOKS + "/deliveries/batch-retry": {"ids": [delivery["id"]]},
        "/a2a/{agent}": {"jsonrpc": "2.0", "id": 1, **rpc},
    }
    all_scopes, stranger = {VIEW, MANAGE, APPS, PUBLISH, WRITE, METRICS}, api.make_app()
    lacking = {}
    for scopes in {tuple(scopes) for _, _, scopes, _ in ROUTES if scopes}:
        lacking[scopes] = sorted(all_scopes - set(scopes))
    script = "import openplatform as o\n"
    script += f"for s in {[*lacking.values()]}: print(o.create_key(None, scopes=s).key)"
    lacking = dict(zip(lacking, stack.manage("shell", "-v0", "-c", script).stdout.split(), strict=True))

    def state():
        return app.api.list_all(HOOKS), app.deliveries(), task.deliveries(webhook_id)

    before = state()
    for method, path, scopes, for_stranger in ROUTES:
        expected = {None: 401, "oag_" + "0" * 64: 401, revoked["key"]: 401, stranger.key: for_stranger}
        expected |= {lacking[tuple(scopes)]: 403} if scopes else {}
        for key, status in expected.items():
            query = {"clientId": app.client_id} if path in BY_APP and method == "GET" else {}
            with api.with_key(key) as client:
                answer = client.request(
                    method, path.format(**ids), None if method == "GET" else bodies.get(path), params=query
                )
            assert answer.status_code == (200 if status == OWN_ROWS_ONLY else status), (method, path, status)
            assert not (answer.ok and app.client_id in answer.text), (method, path)
    assert state() == before


def test_no_credential_is_in_the_clear_in_the_database_redis_or_the_logs(make_procfile, receiver):
    stack = make_procfile({"LOG_LEVEL": "DEBUG"})
    app = stack.api.make_app()

    def echo(request):
        return Reply(500, body=f"{request.target} {dict(request.headers)}".encode())

    url = receiver.script("/hook", echo) + "?token=query-credential"
    with stack.redis.client.monitor() as monitor:
        hook = app.subscribe(url, headers={"X-Token": "header-credential"})
        rotated = data_of(app.api.post(f"{HOOKS}/{hook['id']}/regenerate-secret", {"overlapSeconds": 60}))
        task = app.make_task()
        webhook = task.register(url, token="bearer-credential", secret="task-secret-credential")
        event_id = app.publish()
        task.report("completed")
        [delivery] = app.wait_for_deliveries(status="failed")
        task.wait_for_deliveries(webhook["webhook_id"], status="dead_letter")
        stack.redis.client.echo("the end")
        commands = "\n".join(iter(lambda: monitor.next_command()["command"], "ECHO the end"))

    eventually(lambda: re.search(f'"event_id":"{event_id}","delivery_id":{delivery["id"]},', stack.logs()))
    dump = stack.postgres.dump(stack.database).decode()
    credentials = [stack.key[-40:], app.key[-40:], "query-credential", hook["secret"], rotated["secret"]]
    credentials += ["header-credential", "bearer-credential", "task-secret-credential"]
    assert ("X-Token" in dump, "hooklane.lane" in commands) == (True, True)
    for credential, place in product(credentials, (dump, commands, stack.logs())):
        assert credential not in place
        assert credential.encode().hex() not in place
    told = [app.delivery(delivery["id"]), app.api.list_all("/api/notifications")]
    assert "query-credential" not in str([*told, task.deliveries(webhook["webhook_id"])])
