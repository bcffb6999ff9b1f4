"""One request on the wire, and as much of its reply as has been read."""

from enum import StrEnum

import httptools

from webhooks.transport.reply import EXCERPT_BYTES, Failure, Fault
from webhooks.transport.urls import Target

# Also bounds the time that a receiver which never pauses can keep the event loop.
MOST_BYTES_READ = 128 * 1024


class Stage(StrEnum):
    RESOLVING = "looking up the host"
    QUEUED = "waiting for the worker to open a connection"
    REACHING_PROXY = "connecting to it"
    TUNNELLING = "waiting for the proxy to connect"
    CONNECTING = "connecting"
    HANDSHAKING = "setting up TLS"
    SENDING = "sending the request"
    WAITING = "waiting for the reply"


class Exchange:
    """Outlives an error or the deadline, so that a status which did arrive still counts."""

    def __init__(self, target: Target, body: bytes, timeout: float, most_body: int = EXCERPT_BYTES) -> None:
        self.target = target
        self.most_body = most_body
        self.request_head = b""
        self.request_body = body
        self.timeout = timeout
        self.stage = Stage.SENDING
        self.bytes_read = 0
        self.status: int | None = None
        self.headers: dict[bytes, bytes] = {}  # By lower-case name.
        self.body = b""
        self.complete = False
        self.reusable = False
        self.failure: Failure | None = None


class ReplyReader:
    """Parses one connection's replies. The `on_` methods are httptools' callbacks.

    http.client's parser takes 102 and 103 as final, and costs more CPU than all the rest of a request.
    """

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)
        self._exchange: Exchange
        self._announced = 0

    def feed(self, exchange: Exchange, data: bytes) -> bool:
        """Take the next bytes of the reply, and say whether more are wanted."""
        self._exchange = exchange
        exchange.bytes_read += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            exchange.reusable = False
            # The status decides, even if a header after it is malformed or repeated.
            if exchange.status is None and self._announced >= 200:
                exchange.status = self._announced
            raise Failure(Fault.PROTOCOL, "the reply is not valid HTTP") from None
        finally:
            del self._exchange  # An idle connection must not keep a large request body alive.
        if exchange.complete or len(exchange.body) >= exchange.most_body:
            return False
        if exchange.bytes_read >= MOST_BYTES_READ:
            raise Failure(Fault.PROTOCOL, f"the reply's headers exceed {MOST_BYTES_READ // 1024} KiB")
        return True

    def on_message_begin(self) -> None:
        if self._exchange.complete:
            raise ValueError("a second reply to one request")  # Stops the parser.

    def on_status(self, _reason: bytes) -> None:
        self._announced = self._parser.get_status_code()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._exchange.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self._announced = 0
        status = self._parser.get_status_code()
        if status < 100:
            raise ValueError("not a status")
        if status >= 200 or status == 101:  # Any other 1xx comes ahead of the real reply.
            self._exchange.status = status
        else:
            self._exchange.headers.clear()

    def on_body(self, data: bytes) -> None:
        self._exchange.body += data

    def on_message_complete(self) -> None:
        exchange = self._exchange
        if exchange.status is not None:
            exchange.complete = True
            exchange.reusable = exchange.status != 101 and self._parser.should_keep_alive()
