"""Each form of REDIS_URL, on real servers."""

from urllib.parse import quote

import pytest
from celery import Celery
from kombu.exceptions import OperationalError

from tests.faults.redis_faults import wait_for_broker
from tests.harness.ports import LOOPBACK
from tests.harness.redis_servers import LOGIN, PASSWORD, GuardedRedis, Sentinel
from tests.harness.waiting import eventually
from webhooks.broker.redis_url import broker_settings


@pytest.fixture(scope="module")
def server(redis):
    with GuardedRedis() as guarded:
        yield guarded


def url_on(server, form):
    return form.format(
        login=LOGIN,
        password=quote(PASSWORD, safe=""),
        plain=f"{LOOPBACK}:{server.port}",
        tls=f"{LOOPBACK}:{server.tls_port}",
        misnamed=f"localhost:{server.tls_port}",
        socket=server.socket_path,
        ca=server.ca_path,
    )


def database_reached(url):
    celery = Celery(set_as_current=False, fixups=[], changes=broker_settings(url))
    with celery.connection_for_write() as connection:
        assert "hush" not in connection.as_uri()
        connection.ensure_connection(max_retries=0)
        return connection.default_channel.client.client_info()["db"]


def deliver_one(stack, receiver):
    app = stack.api.make_app()
    app.subscribe(receiver.url())
    app.publish()
    app.wait_for_deliveries()
    assert "hush" not in stack.logs()


@pytest.mark.parametrize(
    "form",
    [
        "redis://{login}{plain}/3",
        "redis://default{login}{plain}?db=3&socket_timeout=5&health_check_interval=10",
        "valkey://{plain}/3?password={password}",
        "rediss://{login}{tls}/3?ssl_ca_certs={ca}",
        "valkeys://{login}{tls}/3?ssl_ca_certs={ca}&ssl_cert_reqs=CERT_REQUIRED",
        "rediss://{login}{misnamed}/3?ssl_ca_certs={ca}&ssl_check_hostname=false",
        "rediss://{login}{misnamed}/3?ssl_cert_reqs=none",
        "unix://{login}{socket}?db=3",
    ],
)
def test_each_form_reaches_its_database(server, form):
    assert database_reached(url_on(server, form)) == 3


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("valkeys://{login}{tls}", "certificate verify failed"),
        ("rediss://{login}{misnamed}?ssl_ca_certs={ca}", "Hostname mismatch"),
    ],
)
def test_the_certificate_and_its_host_name_are_verified(server, form, cause):
    with pytest.raises(OperationalError, match=cause):
        database_reached(url_on(server, form))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("amqp://:hush@host", "expected redis://"),
        ("redis://:hush/hush@host/0", "percent-encoded"),
        ("redis://:hush?hush@host/0", "percent-encoded"),
        ("sentinel://:hush,hush/hush@host?master_name=main", "percent-encoded"),
        ("redis://:hush@host/first", "database number"),
        ("redis://:hush@one,two/0", "a host"),
        ("redis://:hush@host?db=-1", "db is a number"),
        ("redis://:hush@host?socket_timeout=hush", "socket_timeout"),
        ("redis://host?password=x&hush=1", "does not apply"),
        ("redis://:hush@host?ssl_cert_reqs=required", "does not apply"),
        ("rediss://:hush@host?ssl_cert_reqs=hush", "required, optional or none"),
        ("rediss://:hush@host?ssl_ca_certs=/missing.pem", "ssl_ca_certs"),
        ("unix://:hush@redis.sock", "whole path"),
        ("sentinel://:hush@one,two/0", "master_name"),
        ("sentinel://:hush@one,/0?master_name=main", "a host"),
    ],
)
def test_a_bad_url_is_refused_with_its_cause_and_without_its_password(url, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        broker_settings(url)

    assert "hush" not in str(refusal.value)


def test_no_process_gives_its_password_to_an_unverified_server_or_a_log(server, make_procfile, receiver):
    server.client.config_resetstat()
    stack = make_procfile({"REDIS_URL": url_on(server, "rediss://{login}{tls}")}, beats=0)

    wait_for_broker(stack, "down")
    eventually(lambda: "the worker waits for the broker" in stack.logs())
    assert "certificate verify failed" in stack.logs()
    assert server.client.info("commandstats").keys() == {"cmdstat_config|resetstat"}

    refused = stack.manage("web", env={"REDIS_URL": "redis://:hush/hush@host"}, check=False)
    assert refused.stderr.startswith("Cannot start: REDIS_URL is invalid")
    assert "hush" not in refused.stderr

    stack.restart({"REDIS_URL": url_on(server, "unix://{login}{socket}")})
    deliver_one(stack, receiver)


def test_delivery_follows_a_sentinels_failover_over_tls(redis, make_procfile, receiver):
    with GuardedRedis() as primary, GuardedRedis(primary.authority) as replica:
        replica.client.replicaof(LOOPBACK, primary.tls_port)
        eventually(lambda: replica.client.info()["master_link_status"] == "up")
        with Sentinel(primary) as sentinel:
            # The first in the list is the primary itself: no sentinel, and later gone.
            sentinels = f"{LOOPBACK}:{primary.tls_port},{{tls}}"
            query = "master_name=main&sentinel_password={password}&ssl_ca_certs={ca}"
            url = url_on(sentinel, f"sentinels://{{login}}{sentinels}/2?{query}")
            stack = make_procfile({"REDIS_URL": url}, beats=0)
            deliver_one(stack, receiver)

            primary.process.kill()

            eventually(lambda: replica.client.info()["role"] == "master")
            wait_for_broker(stack, "ok")
            deliver_one(stack, receiver)
