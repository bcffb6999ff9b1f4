"""Installations that share a Redis database. None has a beat, so only its own wake-ups make it deliver."""

import pytest

from tests.harness.ports import LOOPBACK
from tests.harness.servers import Redis
from tests.harness.stack import QUICK, Procfile
from tests.harness.waiting import eventually


@pytest.fixture(scope="module")
def production(postgres, redis):
    with Redis() as shared, Procfile(workers=1, beats=0, env=QUICK, redis=shared) as stack:
        yield stack


def restored_copy(stack):
    return stack.postgres.restore(stack.postgres.dump(stack.database))


def subscribed_app(stack, receiver, path):
    app = stack.api.make_app()
    app.subscribe(receiver.url(path))
    return app


def test_a_restored_copy_takes_no_message_flag_or_queue_of_the_original(production, make_procfile, receiver):
    url = production.postgres.url(restored_copy(production))
    staging = make_procfile({"DATABASE_URL": url}, beats=0, redis=production.redis)
    ours, theirs = subscribed_app(production, receiver, "/ours"), subscribed_app(staging, receiver, "/theirs")
    client = production.redis.client

    def listeners():
        return [one for one in client.client_list() if "b" in one["flags"]]

    eventually(lambda: len(listeners()) == 2)
    production.workers[0].freeze()
    try:
        eventually(lambda: len(listeners()) == 1)
        ours.publish()
        [waiting] = eventually(lambda: list(client.scan_iter(_type="list")))
        theirs.publish()
        receiver.wait("/theirs")
        assert client.llen(waiting) == 1
    finally:
        production.workers[0].thaw()
    receiver.wait("/ours")


def test_processes_agree_through_another_host_name_and_role(production, receiver):
    role = f"web_{production.database}"
    production.query(f"CREATE ROLE {role} LOGIN IN ROLE pg_read_all_data, pg_write_all_data")
    url = production.env["DATABASE_URL"].replace(f"postgres@{LOOPBACK}", f"{role}@localhost")
    app = subscribed_app(production, receiver, "/hook")
    publish = f"import openplatform; openplatform.publish('order.created', 1, client_id='{app.client_id}')"

    production.manage("shell", "-c", publish, env={"DATABASE_URL": url})

    receiver.wait()


def test_a_running_worker_follows_its_database_to_a_restored_copy(production, receiver):
    subscribed = subscribed_app(production, receiver, "/hook")
    copy = restored_copy(production)
    production.postgres.drop_database(production.database)
    with production.postgres.connect() as connection:
        connection.execute(f"ALTER DATABASE {copy} RENAME TO {production.database}")
    production.web.terminate()
    production.start()

    for count in (1, 2):
        subscribed.publish()
        receiver.wait(count=count, timeout=40)
