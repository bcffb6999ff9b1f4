"""A loopback server that answers with exact bytes, and a handle on the process that sends to it."""

import json
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from tests.harness.installation import user_python
from webhooks.transport.reply import Reply


def response(status=200, body=b"", *headers):
    lines = [b"HTTP/1.1 %d Reason" % status, b"Content-Length: %d" % len(body), *headers]
    return b"\r\n".join(lines) + b"\r\n\r\n" + body


class WireServer:
    """`answer` is bytes, or a function of the socket that returns true to keep the connection open."""

    def __init__(self, answer, *, tls=None, reads_requests=True):
        self.answer = answer
        self.tls = tls
        self.reads_requests = reads_requests
        self.requests = []
        self.connections = []
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self.listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for sock in [self.listener, *self.connections]:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                sock, _ = self.listener.accept()
                self.connections.append(sock)
                threading.Thread(target=self._serve, args=(sock,), daemon=True).start()

    def _serve(self, sock):
        with suppress(OSError):
            if self.tls:
                sock = self.tls.wrap_socket(sock, server_side=True)
            with sock, sock.makefile("rb") as stream:
                while not self.reads_requests or self._read_request(stream):
                    if isinstance(self.answer, bytes):
                        sock.sendall(self.answer)
                    elif not self.answer(sock):
                        return

    def _read_request(self, stream):
        head = b""
        while (line := stream.readline()) != b"\r\n":
            if not line:
                return False
            head += line
        length = int(head.partition(b"Content-Length: ")[2].split()[0])
        self.requests.append((head.decode().splitlines(), stream.read(length)))
        return True


class Sender:
    def __init__(self, env, wrapper=()):
        self.process = subprocess.Popen(
            [*wrapper, user_python(), "-m", "tests.transport.sender_process"],
            cwd=Path(__file__).parents[2],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def call(self, name, *arguments, **options):
        print(json.dumps([name, arguments, options]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def configure(self, dns=None, **settings):
        self.call("configure", dns or {}, {"OPEN_WEBHOOK_ALLOWED_HOSTS": "127.0.0.1", **settings})

    def post(self, url, **options):
        return msgspec.convert(self.call("post", url, **options), Reply)

    def post_together(self, urls, **options):
        return msgspec.convert(self.call("post_together", urls, **options), list[Reply])
