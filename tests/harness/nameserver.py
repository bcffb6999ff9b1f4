"""A DNS server on loopback that can fail, for stacks that ask no other."""

import ctypes.util
import random
import socket
import struct
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.harness.mounts import with_files_replaced
from tests.harness.ports import LOOPBACK

ZONE = "receivers.test"
OUTAGES = ("unreachable", "silent", "failing", "refusing")

_NO_ERROR, _NO_SUCH_NAME = 0, 3
_ERROR_CODES = {"failing": 2, "refusing": 5}
_TYPE_A = b"\0\1"
_ADDRESS_RECORD = struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(LOOPBACK)


class Nameserver:
    """Every name under ZONE is LOOPBACK, ZONE itself has no address, and no other name exists."""

    def __init__(self):
        # resolv.conf can't name a port, so servers keep apart by their addresses.
        self._address = "127.53.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 2))
        self._outage = None

    def __enter__(self):
        if not ctypes.util.find_library("nss_myhostname"):
            pytest.skip("needs libnss-myhostname")
        self._folder = tempfile.TemporaryDirectory(prefix="hooklane-dns-")
        nsswitch, resolv = Path(self._folder.name, "nsswitch.conf"), Path(self._folder.name, "resolv.conf")
        nsswitch.write_text("hosts: files dns myhostname\n")
        resolv.write_text(f"nameserver {self._address}\noptions timeout:1 attempts:1\n")
        self._wrapper = with_files_replaced({"/etc/nsswitch.conf": nsswitch, "/etc/resolv.conf": resolv})
        self._start()
        return self

    def __exit__(self, *_):
        self._stop()
        self._folder.cleanup()

    def serve(self, stack):
        """Make this the only nameserver of a stack that has not started yet, and return the stack."""
        for process in stack.processes:
            process.command = [*self._wrapper, *process.command]
        stack.nameserver = self
        return stack

    @contextmanager
    def down(self, outage):
        self._outage = outage
        if outage == "unreachable":
            self._stop()
        try:
            yield
        finally:
            self._outage = None
            if outage == "unreachable":
                self._start()

    def _start(self):
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((self._address, 53))
        self._thread = threading.Thread(target=self._answer_queries, daemon=True)
        self._thread.start()

    def _stop(self):
        with self._socket:
            self._socket.sendto(b"stop", self._socket.getsockname())
            self._thread.join()

    def _answer_queries(self):
        while True:
            query, sender = self._socket.recvfrom(512)
            if query == b"stop":
                return
            if self._outage not in ("silent", "unreachable"):
                self._socket.sendto(self._answer(query), sender)

    def _answer(self, query):
        labels, position = [], 12
        while length := query[position]:
            labels.append(query[position + 1 : position + 1 + length].decode())
            position += 1 + length
        name, question = ".".join(labels), query[12 : position + 5]
        code = _ERROR_CODES.get(self._outage, _NO_ERROR if f".{name}".endswith(f".{ZONE}") else _NO_SUCH_NAME)
        records = int(code == _NO_ERROR and name != ZONE and question[-4:-2] == _TYPE_A)
        header = query[:2] + struct.pack("!5H", 0x8180 | code, 1, records, 0, 0)
        return header + question + _ADDRESS_RECORD * records
