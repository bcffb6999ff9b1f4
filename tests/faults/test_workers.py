"""Each test ends in `reconcile`: nothing lost or unfinished, the order kept, and duplicates within bounds."""

import pytest

from tests.faults.catalogue import FAULTS
from tests.harness.stack import QUICK, Procfile


@pytest.fixture(scope="module")
def service(postgres, redis):
    with Procfile(workers=2, env=QUICK) as stack:
        yield stack


@pytest.mark.parametrize(
    "name", ["nothing", "worker_terminated_in_mid_request", "web_killed", "beat_killed", "two_beats"]
)
def test_nothing_is_lost_or_doubled(service, survive, name):
    balance = survive(service, FAULTS[name])

    assert (balance.interrupted, balance.duplicates) == (0, 0)


@pytest.mark.parametrize("name", ["worker_killed_in_mid_request", "worker_frozen_in_mid_request"])
def test_only_what_a_lost_worker_had_in_flight_comes_twice_and_the_order_holds(service, survive, name):
    assert survive(service, FAULTS[name]).duplicates >= 1


def test_a_worker_frozen_in_its_claim_does_not_hold_up_the_other(service, survive):
    assert survive(service, FAULTS["worker_frozen_in_mid_claim"]).deliveries
    assert "Traceback" not in "".join(worker.log() for worker in service.workers)
