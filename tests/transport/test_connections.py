import socket
import ssl
import threading
from contextlib import ExitStack, suppress

import pytest
import trustme

from tests.transport.wire import response
from webhooks.transport.reply import Fault

LOOPBACK = ["127.0.0.1"]


def hang(sock):
    with suppress(OSError):
        while sock.recv(65536):
            pass


@pytest.fixture(scope="module")
def ca():
    return trustme.CA()


@pytest.fixture
def ca_path(ca, tmp_path):
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    return str(tmp_path / "ca.pem")


def certified(ca, name):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert(name).configure_cert(context)
    return context


@pytest.mark.parametrize("host", ["127.0.0.1", "2130706433", "0x7f.1.", "[::ffff:127.0.0.1]", "rebound.test"])
def test_an_internal_address_is_blocked_as_the_connection_opens(sender, serve, host):
    server = serve()
    sender.configure({"rebound.test": LOOPBACK}, OPEN_WEBHOOK_ALLOWED_HOSTS="")
    reply = sender.post(f"http://{host}:{server.port}")
    assert (reply.fault, server.connections) == (Fault.BLOCKED, [])
    assert "OPEN_WEBHOOK_ALLOWED_HOSTS" in reply.error
    assert set(sender.call("look_ups")) <= {"rebound.test"}


def test_each_permitted_address_of_a_name_is_tried(sender, serve):
    server = serve()
    sender.configure({"both.test": ["::1", "127.0.0.1"]}, OPEN_WEBHOOK_ALLOWED_HOSTS="both.test")
    with ExitStack() as held:
        with suppress(OSError):  # Keep the port closed on IPv6, where the machine has that.
            held.enter_context(socket.socket(socket.AF_INET6)).bind(("::1", server.port))
        assert sender.post(f"http://both.test:{server.port}").status == 200


@pytest.mark.parametrize(
    ("url", "fault"),
    [
        ("http://missing.test", Fault.NO_SUCH_HOST),
        ("http://down.test", Fault.RESOLVER_DOWN),
        ("http://slow.test", Fault.TIMEOUT),
        ("ftp://files.test", Fault.INVALID_URL),
    ],
)
def test_a_url_that_leads_nowhere_gets_its_own_fault(sender, url, fault):
    sender.configure({"down.test": socket.EAI_AGAIN, "slow.test": "slow"})
    reply = sender.post(url + "?token=s3cret", timeout=0.5)
    assert (reply.status, reply.fault) == (None, fault)
    assert "s3cret" not in reply.error


def test_a_refused_connection_says_so(sender):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        reply = sender.post(f"http://127.0.0.1:{unlistening.getsockname()[1]}")
    assert reply.fault is Fault.CONNECTION
    assert "refused" in reply.error


@pytest.mark.parametrize("host", ["127.0.0.1", "unknown-for-want-of-descriptors.test"])
def test_running_out_of_descriptors_is_our_own_fault(sender, serve, host):
    assert sender.call("post_without_descriptors", f"http://{host}:{serve().port}")["fault"] == Fault.LOCAL


def test_slow_names_do_not_hold_up_another(sender, serve):
    slow = {f"slow{number}.test": "slow" for number in range(40)}
    sender.configure({**slow, "quick.test": LOOPBACK})
    urls = [f"http://{name}" for name in slow] + [f"http://quick.test:{serve().port}"]
    assert sender.call("finishing_order", urls, timeout=1)[0] == urls[-1]


def test_requests_to_one_name_share_a_look_up(sender, serve):
    sender.configure({"shared.test": LOOPBACK})
    for server in (serve(), serve()):
        replies = sender.post_together([f"http://shared.test:{server.port}"] * 10)
        assert {reply.status for reply in replies} == {200}
    assert sender.call("look_ups") == {"shared.test": 1}


def test_a_unicode_host_has_one_form_in_dns_host_and_sni(sender, serve, ca, ca_path):
    name = "xn--strae-oqa.test"
    context, indicated = certified(ca, name), []
    context.sni_callback = lambda _socket, server_name, _context: indicated.append(server_name)
    server = serve(tls=context)
    sender.configure({name: LOOPBACK}, WEBHOOK_CA_BUNDLE=ca_path, OPEN_WEBHOOK_ALLOWED_HOSTS="straße.test")
    assert [sender.post(f"https://Straße.test:{server.port}").status for _ in range(2)] == [200, 200]
    assert indicated == [name]
    assert f"Host: {name}:{server.port}" in server.requests[0][0]


def test_a_large_body_arrives_over_tls_to_an_address(sender, serve, ca, ca_path):
    server = serve(tls=certified(ca, "127.0.0.1"))
    sender.configure(WEBHOOK_CA_BUNDLE=ca_path)
    assert sender.post(server.url, body="x" * 2_000_000).status == 200
    assert server.requests[0][1] == b"x" * 2_000_000


@pytest.mark.parametrize(("name", "trusted"), [("127.0.0.1", False), ("other.test", True)])
def test_a_certificate_must_be_trusted_and_for_the_host(sender, serve, ca, ca_path, name, trusted):
    server = serve(tls=certified(ca, name))
    sender.configure(WEBHOOK_CA_BUNDLE=ca_path if trusted else "")
    assert (sender.post(server.url).fault, server.requests) == (Fault.UNTRUSTED_CERTIFICATE, [])


def test_https_to_a_plain_port_is_a_tls_fault(sender, serve):
    def answer_plainly(sock):
        sock.sendall(response(400))
        hang(sock)

    server = serve(answer_plainly, reads_requests=False)
    assert sender.post(f"https://127.0.0.1:{server.port}").fault is Fault.TLS


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_requests_that_time_out_leave_no_socket_open(sender, serve, scheme):
    server = serve(hang, reads_requests=False)
    before = sender.call("descriptors")
    replies = sender.post_together([f"{scheme}://127.0.0.1:{server.port}"] * 3, timeout=0.5)
    assert {reply.fault for reply in replies} == {Fault.TIMEOUT}
    assert sender.call("descriptors") == before


def test_a_request_is_sent_again_when_a_kept_connection_closes_under_it(sender, serve):
    def close_on_the_second(sock):
        if len(server.requests) == 2:
            return False
        sock.sendall(response())
        return True

    server = serve(close_on_the_second)
    assert [sender.post(server.url).status for _ in range(3)] == [200] * 3
    assert len(server.connections) == 2


@pytest.mark.parametrize("parting_words", [b"", response(408)])
def test_a_connection_closed_while_idle_is_replaced(sender, serve, parting_words):
    server = serve()
    sender.post(server.url)
    server.connections[0].sendall(parting_words)
    server.connections[0].shutdown(socket.SHUT_WR)
    assert sender.post(server.url).status == 200
    assert (len(server.requests), len(server.connections)) == (2, 2)


def test_concurrent_requests_to_one_origin_keep_their_connections(sender, serve):
    all_arrived = threading.Barrier(100)

    def answer_together(sock):
        all_arrived.wait(20)
        sock.sendall(response())
        return True

    server = serve(answer_together)
    for _ in range(2):
        assert {reply.status for reply in sender.post_together([server.url] * 100, timeout=20)} == {200}
    assert len(server.connections) == 100


def test_idle_connections_are_bounded_and_expire(sender, serve):
    sender.configure(WEBHOOK_CONCURRENCY=1)
    servers = [serve() for _ in range(6)]
    before = sender.call("descriptors")
    for server in [*servers, *servers[2:]]:
        assert sender.post(server.url).status == 200
    assert [len(server.connections) for server in servers] == [1] * 6
    sender.call("close_idle")
    assert sender.call("descriptors") == before + 4
    sender.call("close_idle", 0)
    assert sender.call("descriptors") == before


@pytest.mark.parametrize("other", ["http://127.0.0.1:8/", "http://127.0.0.1:9/other"])
def test_a_burst_of_connections_to_one_url_does_not_go_ahead_of_another(sender, other):
    assert sender.call("turn_order", ["http://127.0.0.1:9/"] * 200 + [other]).index(other) < 100


def test_a_final_dot_is_no_part_of_the_name_that_is_certified(sender, serve, ca, ca_path):
    server = serve(tls=certified(ca, "dotted.test"))
    sender.configure({"dotted.test.": LOOPBACK}, WEBHOOK_CA_BUNDLE=ca_path)
    assert sender.post(f"https://dotted.test.:{server.port}").status == 200
