"""With `hosts: files dns myhostname`, glibc calls every name unknown while DNS is down."""

import pytest

from tests.faults.resolver_faults import resolver_down
from tests.harness.api import eventually, unique
from tests.harness.nameserver import OUTAGES, ZONE, Nameserver
from tests.harness.ports import LOOPBACK
from tests.harness.stack import QUICK, Procfile


@pytest.fixture(scope="module")
def stack(postgres, redis):
    # An attempt must outlast two unanswered queries.
    env = {**QUICK, "WEBHOOK_TIMEOUT": "10", "WEBHOOK_LEASE": "20"}
    with Nameserver() as nameserver, nameserver.serve(Procfile(workers=1, env=env)) as running:
        yield running


@pytest.mark.parametrize("outage", OUTAGES)
def test_while_dns_is_down_a_url_is_saved_and_its_delivery_retried(stack, app, receiver, outage):
    with stack.nameserver.down(outage):
        app.subscribe(receiver.url().replace(LOOPBACK, f"{unique('host')}.{ZONE}"))
        app.publish()
        [row] = eventually(lambda: [row for row in app.deliveries() if row["attempt"] > 1], what="a retry")

    assert app.delivery(row["id"])["attempts"][0]["errorMessage"].startswith("DNS could not look up")


@pytest.mark.parametrize("host", ["missing.test", ZONE])
def test_a_name_that_dns_denies_is_refused_on_save_and_fails_at_once(stack, app, host):
    subscription = {"name": "Typo", "url": f"http://{host}/"}
    refusal = app.api.post("/api/app-webhooks", subscription)
    assert refusal.status_code == 400
    assert "does not exist" in refusal.json()["message"]

    with stack.nameserver.down("failing"):
        app.subscribe(subscription["url"])
    app.publish()
    [row] = app.wait_for_deliveries(status="failed")
    assert (row["attempt"], row["errorMessage"]) == (1, f"the host {host} does not exist in DNS")


def test_other_deliveries_flow_while_dns_is_down_and_nothing_is_lost(stack, survive):
    balance = survive(stack, resolver_down, 0)

    assert (balance.interrupted, balance.duplicates) == (0, 0)
