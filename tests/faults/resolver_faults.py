"""The resolver's fault. Its stack must have been through `Nameserver.serve` before it started."""

import time

from tests.faults.faults import fault
from tests.harness.api import data_of, unique
from tests.harness.nameserver import ZONE
from tests.harness.ports import LOOPBACK
from tests.harness.receiver import Receiver
from tests.harness.waiting import eventually

ATTEMPTS = 6


@fault()
def resolver_down(stack, traffic, seconds):
    """The traffic goes to an address and must flow on, so this brings a subscription to a name."""
    app = stack.api.make_app()
    with Receiver() as receiver:
        with stack.nameserver.down("unreachable"):
            app.subscribe(receiver.url().replace(LOOPBACK, f"{unique('host')}.{ZONE}"))
            event_id = app.publish()
            eventually(lambda: any(row["attempt"] > 1 for row in app.deliveries()), what="a retry")
            time.sleep(seconds)
            traffic.wait_for_flow()

        [row] = eventually(lambda: [row for row in app.deliveries() if row["finishedAt"]])
        if row["status"] == "failed":  # The outage outlasted the short schedule.
            assert row["attempt"] == ATTEMPTS
            data_of(app.api.post(f"/api/app-webhooks/deliveries/{row['id']}/retry"))
        app.wait_for_deliveries()
        assert [request.event_id for request in receiver.requests()] == [event_id]
