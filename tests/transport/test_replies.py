import time
from email.utils import formatdate

import pytest

from tests.transport.wire import response
from webhooks.transport.reply import Fault


def then_close(data):
    return lambda sock: sock.sendall(data)


def then_repeat(start, piece, pause=0.0):
    def answer(sock):
        sock.sendall(start)
        while True:
            sock.sendall(piece)
            time.sleep(pause)

    return answer


def test_the_request_holds_what_was_given_and_nothing_needless(sender, serve):
    server = serve()
    path = "/a/../b%2f?sp=%2Ftriggers%2Frun&sig=a%2Bb&x=1,2;3:@!"
    reply = sender.post(f"{server.url}{path}#fragment", headers={"X-Pair": "1:2"}, body='"Ж😱"')
    assert (reply.status, reply.fault, reply.error) == (200, None, "")
    head = [f"POST {path} HTTP/1.1", f"Host: 127.0.0.1:{server.port}", "X-Pair: 1:2", "User-Agent: Hooklane"]
    head += ["Accept: */*", "Accept-Encoding: gzip, deflate"]
    assert server.requests == [([*head, "Content-Length: 8"], '"Ж😱"'.encode())]


def test_what_a_url_may_not_hold_is_sent_escaped_and_escapes_are_kept(sender, serve):
    server = serve()
    sender.post(server.url + '/{a}|%7c/100%?q=[^`"<>]%2B')
    assert server.requests[0][0][0] == "POST /%7Ba%7D%7C%7c/100%25?q=%5B%5E%60%22%3C%3E%5D%2B HTTP/1.1"


@pytest.mark.parametrize("name", ["user-agent", "ACCEPT", "Accept-encoding"])
def test_a_subscribers_own_header_replaces_only_that_default(sender, serve, name):
    server = serve()
    sender.post(server.url, headers={name: "mine"})
    lines = server.requests[0][0][1:]
    assert f"{name}: mine" in lines
    names = sorted(line.partition(":")[0].lower() for line in lines)
    assert names == ["accept", "accept-encoding", "content-length", "host", "user-agent"]


@pytest.mark.parametrize("value", ["a\r\nX: b", "a\nX: b", "a\rb", "€"])
def test_a_header_that_escaped_validation_is_not_sent(sender, serve, value):
    server = serve()
    assert sender.post(server.url, headers={"X-A": value}).fault is Fault.LOCAL
    assert not server.connections


@pytest.mark.parametrize("size", [0, 65_536, 65_537, 5_000_000])
def test_a_body_of_any_size_arrives_whole(sender, serve, size):
    server = serve()
    assert sender.post(server.url, body="x" * size).status == 200
    assert server.requests[0][1] == b"x" * size


def test_a_cookie_is_not_sent_back(sender, serve):
    server = serve(response(200, b"", b"Set-Cookie: a=b"))
    sender.post(server.url)
    sender.post(server.url)
    assert server.requests[0] == server.requests[1]


@pytest.mark.parametrize(
    ("answer", "status", "body"),
    [
        (b"HTTP/1.1 204 No Content\r\n\r\n", 204, ""),
        (b"HTTP/1.1 200\r\nContent-Length: 0\r\n\r\n", 200, ""),
        (response(200, b"a\0b\xff\xed\xa0\x80"), 200, "a\ufffdb" + "\ufffd" * 4),
        (response(200, b"not gzip", b"Content-Encoding: gzip"), 200, "not gzip"),
        (then_close(response(200, b"cut short")[:-6]), 200, "cut"),
        (then_close(b"HTTP/1.0 200 OK\r\n\r\nuntil closed"), 200, "until closed"),
        (b"HTTP/1.1 200 OK\nContent-Length: 2\n\nok", 200, "ok"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n", 200, "ok"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\nbroken", 200, "o"),
        (response(200, b"", b"Content-Length: 0"), 200, ""),
        (response(200, b"", b"Bad Name: 1"), 200, ""),
        (response(200, b"first") + response(500, b"second"), 200, "first"),
        (b"HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Hints\r\n\r\n" + response(201, b"ok"), 201, "ok"),
        (then_repeat(b"HTTP/1.1 200 OK\r\n\r\n", b"x" * 1000), 200, "x" * 4096),
    ],
    ids=lambda value: repr(value)[:30] if not callable(value) else "scripted",
)
def test_a_2xx_is_one_success_whatever_follows_its_status(sender, serve, answer, status, body):
    server = serve(answer)
    for _ in range(2):
        reply = sender.post(server.url)
        assert (reply.status, reply.body, reply.fault, reply.error) == (status, body, None, "")
    assert len(server.requests) == 2


def test_an_interim_reply_leaves_nothing_behind_for_the_next_request(sender, serve):
    statuses = iter([200, 500])

    def answer(sock):
        sock.sendall(b"HTTP/1.1 103 Early Hints\r\n\r\n")
        time.sleep(0.02)
        sock.sendall(response(next(statuses)))
        return True

    server = serve(answer)
    assert [sender.post(server.url).status for _ in range(2)] == [200, 500]
    assert len(server.connections) == 1


def test_a_2xx_whose_body_drips_ends_at_the_deadline_as_a_success(sender, serve):
    server = serve(then_repeat(b"HTTP/1.1 200 OK\r\n\r\n", b"x", 0.05))
    reply = sender.post(server.url, timeout=0.5)
    assert (reply.status, reply.fault, set(reply.body)) == (200, None, {"x"})


def test_headers_that_drip_end_at_the_deadline(sender, serve):
    server = serve(then_repeat(b"HTTP/1.1 200 OK\r\nX: ", b"x", 0.05))
    reply = sender.post(server.url, timeout=0.3)
    assert (reply.status, reply.fault) == (None, Fault.TIMEOUT)
    assert reply.error == "timed out after 0.3 s while waiting for the reply"


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (b"SSH-2.0-OpenSSH\r\n", Fault.PROTOCOL),
        (b"HTTP/1.1 000 Zero\r\n\r\n", Fault.PROTOCOL),
        (then_repeat(b"HTTP/1.1 200 OK\r\n", b"X: y\r\n" * 1000), Fault.PROTOCOL),
        (then_repeat(b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 1000), Fault.PROTOCOL),
        (then_close(b""), Fault.CONNECTION),
        (then_close(b"HTTP/1.1 200 OK\r\nContent-"), Fault.CONNECTION),
    ],
)
def test_a_reply_that_never_gets_to_the_end_of_its_headers_is_a_fault(sender, serve, answer, fault):
    server = serve(answer)
    reply = sender.post(server.url + "?token=s3cret")
    assert (reply.status, reply.fault, len(server.requests)) == (None, fault, 1)
    assert reply.error
    assert "s3cret" not in reply.error


def test_a_switch_of_protocols_is_a_failure(sender, serve):
    server = serve(b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
    assert sender.post(server.url).error == "HTTP 101 Switching Protocols"


def test_a_refusal_that_comes_before_the_body_is_read_is_reported(sender, serve):
    def refuse(sock):
        sock.recv(100)
        sock.sendall(response(413))

    assert sender.post(serve(refuse, reads_requests=False).url, body="x" * 10_000_000).status == 413


@pytest.mark.parametrize(
    ("location", "shown"),
    [
        (b"/next?token=abc&b=2#key", "/next?token=***&b=***#***"),
        (b"http://[broken", "http://[broken"),
        (b"//user:password@host/\xff", "//***@host/\ufffd"),
        (b"/echo/my-token", "/echo/***"),
        (b"https://a.test/in/Zx81kQ0pLm4Ya7Rt2Vw9Hs3D/", "https://a.test/in/***/"),
    ],
)
def test_a_redirect_is_recorded_and_not_followed(sender, serve, location, shown):
    server = serve(then_repeat(b"HTTP/1.1 302 Found\r\nLocation: %b\r\n\r\n" % location, b"x" * 1000))
    reply = sender.post(server.url, hidden=["my-token"])
    assert reply.error == f"HTTP 302 Found; the redirect to {shown} was not followed"
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("1.5 ", 1.5),
        ("9" * 400, 366 * 86400),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        ("Sun, 06 Nov 99999999999999999999 08:49:37 GMT", None),
        ("-5", None),
        ("nan", None),
        ("²", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after_is_read_as_seconds_or_ignored(sender, serve, value, seconds):
    reply = sender.post(serve(response(503, b"", b"retry-after: " + value.encode())).url)
    assert (reply.error, reply.retry_after) == ("HTTP 503 Service Unavailable", seconds)


def test_retry_after_may_be_a_date(sender, serve):
    date = formatdate(time.time() + 3000, usegmt=True)
    reply = sender.post(serve(response(429, b"", b"Retry-After: " + date.encode())).url)
    assert reply.retry_after == pytest.approx(3000, abs=120)


def test_echoed_credentials_and_query_values_are_masked(sender, serve):
    server = serve(response(401, b"bad key-1234 and a+b/c for v1"))
    reply = sender.post(server.url + "?sig=a%2Bb%2Fc&v=1", hidden=["Bearer key-1234"])
    assert reply.body == "bad *** and *** for v1"


@pytest.mark.parametrize("echo", [b"Zx81kQ0p:Lm4Y|a7Rt2Vw9Hs3D", b"Zx81kQ0p:Lm4Y%7Ca7Rt2Vw9Hs3D"])
def test_an_echoed_secret_path_segment_is_masked(sender, serve, echo):
    server = serve(response(404, b"Cannot POST /services/T01/" + echo))
    reply = sender.post(server.url + "/services/T01/Zx81kQ0p:Lm4Y|a7Rt2Vw9Hs3D")
    assert reply.body == "Cannot POST /services/T01/***"
