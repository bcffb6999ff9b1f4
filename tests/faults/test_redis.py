"""Each test ends in `reconcile`, with every process still running."""

import pytest

from tests.faults.catalogue import FAULTS
from tests.harness.stack import QUICK, Procfile


@pytest.fixture(scope="module")
def service(postgres, redis):
    with Procfile(workers=1, env=QUICK) as stack:
        yield stack


@pytest.mark.parametrize("name", ["redis_demoted", "redis_replaced", "redis_full"])
def test_a_redis_that_takes_no_message_shows_in_the_probes_and_nothing_is_lost_or_doubled(
    service, survive, name
):
    balance = survive(service, FAULTS[name], 0.5)

    assert (balance.interrupted, balance.duplicates) == (0, 0)
