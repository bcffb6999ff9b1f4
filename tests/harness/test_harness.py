"""Other tests' verdicts rest on these measuring tools."""

import hmac
import socket
from contextlib import ExitStack

import psycopg
import pytest
import requests

from tests.harness.api import Api, eventually
from tests.harness.receiver import HANG, HOLD, Reply
from tests.harness.servers import Postgres, Redis
from tests.harness.signatures import is_signed


def send_without_waiting(receiver, path):
    connection = socket.create_connection(("127.0.0.1", receiver.port))
    connection.sendall(f"POST {path} HTTP/1.1\r\nContent-Length: 0\r\n\r\n".encode())
    return connection


def test_the_receiver_follows_its_script_and_records_raw_requests(receiver):
    receiver.script("/hook", 500, Reply(429, {"Retry-After": "3"}, b"later"), 204)
    with Api(receiver.origin) as client:
        replies = [client.post("/hook?a=%2F", data=b"\xff") for _ in range(4)]
    assert [reply.status_code for reply in replies] == [500, 429, 204, 204]
    assert (replies[1].headers["Retry-After"], replies[1].content) == ("3", b"later")
    assert {(request.target, request.body) for request in receiver.wait("/hook", 4)} == {
        ("/hook?a=%2F", b"\xff")
    }
    assert receiver.peak() == 1


def test_the_receiver_counts_held_and_hanging_requests_until_they_end(receiver):
    receiver.script("/held", HOLD)
    receiver.script("/hung", HANG)
    with ExitStack() as connections:
        for path in ["/held"] * 3 + ["/hung"] * 1500:
            connections.enter_context(send_without_waiting(receiver, path))
        receiver.wait(count=1503)
        receiver.release()
        eventually(lambda: receiver.in_flight("/held") == 0)
        assert receiver.in_flight("/hung") == 1500
    eventually(lambda: receiver.in_flight() == 0)
    assert receiver.peaks(lambda request: request.path) == {"/held": 3, "/hung": 1500}


def test_the_tls_receiver_is_trusted_only_through_its_own_authority(tls_receiver):
    with Api(tls_receiver.origin) as client:
        with pytest.raises(requests.exceptions.SSLError):
            client.post("/hook")
        assert client.post("/hook", verify=str(tls_receiver.ca_path)).status_code == 200


def test_a_signature_holds_only_for_its_own_secret_body_and_time():
    digest = hmac.new(b"secret", b"17.body", "sha256").hexdigest()
    assert is_signed(f"t=17,v1=00,v1={digest}", b"body", "secret")
    assert not is_signed(f"t=17,v1={digest}", b"body", "other")
    assert not is_signed(f"t=17,v1={digest}", b"other", "secret")
    assert not is_signed(f"t=18,v1={digest}", b"body", "secret")


@pytest.mark.usefixtures("postgres")
def test_postgres_copies_a_template_and_keeps_it_across_a_restart():
    with Postgres() as server:
        template = server.create_database()
        with server.connect(template) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 7")
        copy = server.create_database(template)
        with server.connect(copy) as connection:
            server.restart()
            with pytest.raises(psycopg.OperationalError):
                connection.execute("SELECT 1")
        with server.connect(copy) as connection:
            assert connection.execute("SELECT * FROM kept").fetchall() == [(7,)]


@pytest.mark.usefixtures("redis")
def test_redis_restarts_with_its_data_or_empty():
    with Redis() as server:
        server.client.set("kept", "yes")
        server.restart()
        assert server.client.get("kept") == b"yes"
        server.restart(empty=True)
        assert server.client.get("kept") is None
