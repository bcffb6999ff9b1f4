"""Each test ends in `reconcile`: nothing lost or unfinished, the order kept, and duplicates within bounds."""

import pytest

from tests.faults.catalogue import FAULTS
from tests.harness.servers import Postgres
from tests.harness.stack import QUICK, Procfile
from tests.harness.waiting import eventually


@pytest.fixture(scope="module")
def service(postgres, redis):
    with Postgres() as private, Procfile(workers=2, env=QUICK, postgres=private) as stack:
        yield stack


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("redis_flushed", 1), ("redis_restarted_empty", 0), ("redis_frozen", 3), ("redis_down", 2)],
)
def test_without_redis_publishing_goes_on_and_nothing_is_lost_or_doubled(service, survive, name, seconds):
    balance = survive(service, FAULTS[name], seconds)

    assert (balance.interrupted, balance.duplicates) == (0, 0)


def test_callers_get_503_while_postgresql_restarts_and_every_process_recovers(service, survive):
    survive(service, FAULTS["postgres_restarted"], 0)

    [(now,)] = service.query("SELECT now()")
    alive = "SELECT role FROM webhooks_heartbeat WHERE seen_at > %s AND role <> 'probe' ORDER BY role"
    assert eventually(lambda: service.query(alive, [now]) == [("beat",), ("worker",), ("worker",)])


def test_a_worker_stops_cleanly_while_redis_is_down(service):
    service.redis.stop()

    assert service.workers[0].terminate() == 0
