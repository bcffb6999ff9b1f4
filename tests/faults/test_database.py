"""The database as real installations have it: failing over, pooled, short of room, on its own clock."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.conftest import program_or_skip
from tests.faults.catalogue import FAULTS
from tests.faults.faults import wrong_clock
from tests.harness.api import EVENT_TYPE, eventually
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.relay import Relay
from tests.harness.servers import PgBouncer, Postgres
from tests.harness.stack import QUICK, Procfile

SESSIONS = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


@pytest.fixture(scope="module")
def service(postgres, redis):
    with (
        Postgres() as private,
        Relay(private.port) as relay,
        Procfile(workers=2, env=QUICK, postgres=private, via=f"{LOOPBACK}:{relay.port}") as stack,
    ):
        stack.relay = relay
        yield stack


def test_a_read_only_server_gives_503_and_its_connections_are_dropped(service, survive):
    # A process that writes nothing meanwhile has no reason to drop its own.
    for process in (service.beat, *service.workers):
        process.kill()
    before = set(service.query(SESSIONS))

    survive(service, FAULTS["postgres_read_only"])

    eventually(lambda: not before & set(service.query(SESSIONS)))


def test_every_process_resumes_when_its_connections_go_silent_and_a_slow_statement_is_left_alone(
    service, survive
):
    sleep = "from django.db import connection; connection.cursor().execute('SELECT pg_sleep(12)')"
    direct = {"DATABASE_URL": service.postgres.url()}

    with ThreadPoolExecutor() as threads:
        slow = threads.submit(service.manage, "shell", "-c", sleep, env=direct)
        survive(service, FAULTS["postgres_silent"])

    assert slow.result().returncode == 0
    assert "gone silent" in service.beat.log()


def test_hosts_clocks_matter_to_no_lease_sweep_or_limit(service, survive, receiver):
    program_or_skip("libfaketime", "faketime")
    service.web.terminate()
    service.web.env |= wrong_clock("+300")
    service.web.start()

    balance = survive(service, FAULTS["clocks_wrong"], 2)

    assert (balance.interrupted, balance.duplicates) == (0, 0)
    app = service.api.make_app()
    app.subscribe(receiver.url(), rateLimit=20)
    app.publish_many(range(30))
    requests = receiver.wait(count=30)
    assert requests[20].arrived - requests[0].arrived > 0.9
    signed_at = [int(request.headers["X-Zenith-Signature"][2:12]) for request in requests]
    assert max(abs(time.time() - moment) for moment in signed_at) < 15
    assert (
        service.api.get("/readyz").json() | {"status": "ok", "workers": 2}
        == service.api.get("/readyz").json()
    )


def test_beat_is_up_only_while_its_sweeps_run(make_procfile):
    stack = make_procfile(workers=0)
    eventually(lambda: stack.redis.client.dbsize(), what="a sweep's message")

    assert stack.api.get("/readyz").json()["beat"] == "down"
    stack.add("worker")
    eventually(lambda: stack.api.get("/readyz").json()["status"] == "ok")


def test_it_migrates_and_delivers_through_pgbouncer_in_transaction_mode(make_procfile, postgres, survive):
    program_or_skip("PgBouncer", "pgbouncer")
    with PgBouncer(postgres) as pooler:
        stack = make_procfile(fresh=True, via=f"{LOOPBACK}:{pooler.port}")

        balance = survive(stack, FAULTS["nothing"], 2)

        assert (balance.interrupted, balance.duplicates) == (0, 0)
        assert not re.search("Traceback|prepared|read-only|unavailable|sweep:", stack.logs())
        stack.stop()
        assert (
            stack.query(f"SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid IN ({SESSIONS})") == []
        )


def test_of_several_hosts_the_one_that_takes_writes_is_used(make_procfile, postgres, receiver):
    with Postgres() as standby:
        hosts = ",".join(f"{LOOPBACK}:{port}" for port in (free_port(), standby.port, postgres.port))
        stack = make_procfile(beats=0, via=hosts)
        with standby.connect() as connection:
            connection.execute(f"CREATE DATABASE {stack.database}")
        standby.set_read_only(True)
        stack.restart()
        app = stack.api.make_app()
        app.subscribe(receiver.url())

        app.publish()

        assert receiver.wait()
        assert not re.search("Traceback|prepared|read-only|unavailable|sweep:", stack.logs())


def test_the_queue_is_vacuumed_without_shared_memory(make_procfile):
    """No segment of this kind can be made once its folder is shut, just as when /dev/shm is full."""
    with Postgres(
        dynamic_shared_memory_type="mmap", min_parallel_index_scan_size=0, autovacuum="off"
    ) as server:
        stack = make_procfile(workers=0, postgres=server)
        stack.query("""
            INSERT INTO webhooks_queueentry (delivery_id, queue_id, endpoint_id, event_id, position, due_at,
                                             size, attempt_count, interruptions, is_test, state)
            SELECT n, 1, 1, 1, n, 9e9, 1, 1, 0, false, 'waiting' FROM generate_series(1, 20000) AS n;
            DELETE FROM webhooks_queueentry
        """)
        (server.folder / "data/pg_dynshmem").chmod(0o500)

        stack.add("worker")

        eventually(
            lambda: stack.query("SELECT pg_stat_get_vacuum_count('webhooks_queueentry'::regclass)")[0][0]
        )


def test_a_full_disk_gives_503_from_publishing_and_the_probe(make_embedded, receiver):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    stack = make_embedded()
    stack.stop()
    small = stack.folder / "small"
    small.mkdir()
    script = f'mount -t tmpfs -o size=12m tmpfs {small} && cp -a {stack.data_dir}/. {small} && exec "$@"'
    stack.process.command = ["unshare", "--mount", "sh", "-c", script, "sh", *stack.process.command]
    stack.restart({"DATA_DIR": small})
    app = stack.api.make_app()
    app.subscribe(receiver.url())
    filler = Path(f"/proc/{stack.process.pid}/root{small}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(12 * 2**20))
    event = {"type": EVENT_TYPE, "clientId": app.client_id, "data": "x" * 200_000}

    answers = [stack.api.post("/api/events", event).status_code for _ in range(5)]

    assert 503 in answers
    assert set(answers) <= {202, 503}
    ready = stack.api.get("/readyz")
    assert (ready.status_code, ready.json()["database"]) == (503, "full")
    filler.unlink()
    app.publish()
    app.wait_for_deliveries(answers.count(202) + 1)
    assert stack.api.get("/readyz").status_code == 200
