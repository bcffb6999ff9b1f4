"""The probes and the metrics."""

import re

from prometheus_client.parser import text_string_to_metric_families

from tests.harness.api import Api, eventually
from tests.harness.installation import ROOT
from tests.harness.receiver import Reply
from tests.harness.servers import Postgres


def metrics(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_the_probes_answer_to_any_host_and_the_api_does_not(api):
    anyone, host = api.with_key(None), {"Host": "10.1.2.3"}

    assert anyone.get("/healthz", headers=host).json() == {"status": "ok"}
    assert eventually(lambda: anyone.get("/readyz", headers=host).json()["status"] == "ok")
    assert "ALLOWED_HOSTS" in api.get("/api/apps", headers=host).json()["message"]
    assert "trailing slash" in api.post("/api/events/").json()["message"]


def test_every_web_gives_the_whole_services_metrics_and_readiness(make_procfile, receiver):
    with Postgres() as private:
        stack = make_procfile(workers=2, webs=2, postgres=private)
        app = stack.api.make_app()
        app.subscribe(receiver.script("/hook", 500, 404, 200))
        app.publish_many(range(199))
        app.wait_for_deliveries(198)
        receiver.script("/hook", Reply(503, {"Retry-After": "600"}))
        app.publish()
        app.wait_for_deliveries(status="retrying")

        for url in stack.urls:
            found = metrics(Api(url, stack.key))
            assert found.items() >= {
                (("hooklane_attempts_total", "succeeded", "app"), 198),
                (("hooklane_attempts_total", "retried", "app"), 2),
                (("hooklane_attempts_total", "failed", "app"), 1),
                (("hooklane_attempts_total", "failed", "task"), 0),
                (("hooklane_attempt_duration_seconds_count", "app"), 201),
                (("hooklane_backlog", "waiting"), 1),
                (("hooklane_workers",), 2),
                (("hooklane_beat_up",), 1),
            }
        documented = set(re.findall(r"hooklane_\w+", (ROOT / "docs/operations.md").read_text()))
        assert documented == {re.sub("_(bucket|count|sum)$", "", name) for name, *_ in found}

        stack.redis.stop()
        degraded = stack.api.get("/readyz")
        assert (degraded.status_code, degraded.json()["broker"]) == (200, "down")
        private.stop()
        assert [stack.api.get(path).status_code for path in ("/readyz", "/healthz")] == [503, 200]
