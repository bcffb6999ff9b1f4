"""The collector counts objects and not bytes, so a request's body must go without it."""

import pytest

from tests.harness.ports import free_port
from tests.transport.wire import response

ENDINGS = {
    "an answer": lambda serve: serve().url,
    "a refusal": lambda serve: serve(response(500, b"no")).url,
    "a timeout": lambda serve: serve(b"").url,
    "half a reply": lambda serve: serve(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n").url,
    "no HTTP": lambda serve: serve(b"hello\r\n\r\n").url,
    "a hang-up": lambda serve: serve(lambda _: False).url,
    "no TLS": lambda serve: serve(lambda _: False, reads_requests=False).url.replace("http:", "https:"),
    "a silent handshake": lambda serve: serve().url.replace("http:", "https:"),
    "a closed port": lambda _: f"http://127.0.0.1:{free_port()}",
    "no such name": lambda _: "http://nowhere.test",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_nothing_of_a_request_outlives_it(sender, serve, ending):
    before = sender.call("exchanges")

    sender.post(ENDINGS[ending](serve), timeout=0.2)

    assert sender.call("exchanges") == before
