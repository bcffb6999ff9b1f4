"""A cheap receiver in a process of its own, for load: it keeps counts and samples, not every request."""

import json
import socket
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from ipaddress import IPv4Network
from itertools import cycle
from pathlib import Path
from typing import Any, Self

from tests.harness.installation import ROOT
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.processes import Process

ORIGINS = IPv4Network("127.1.0.0/16")
# The settings with which Hooklane may send to `Sink.new_origin`.
ALLOW_ORIGINS = {"OPEN_WEBHOOK_ALLOWED_HOSTS": f"{LOOPBACK},{ORIGINS}"}


class WrongResult(Exception):
    """The run's figure means nothing, as deliveries were lost, doubled, unlogged or badly signed."""


@dataclass(frozen=True)
class Sample:
    path: str
    headers: dict[str, str]
    """By lower-case name."""
    body: bytes

    @classmethod
    def parse(cls, path: str, head: str, body: str) -> Self:
        fields = (line.partition(":") for line in head.split("\r\n")[1:])
        return cls(path, {name.lower(): value.strip() for name, _, value in fields}, body.encode("latin-1"))


@dataclass(frozen=True)
class Report:
    """What arrived since the last reset. The dictionaries are by path."""

    total: int
    counts: dict[str, int]
    samples: list[Sample]
    latencies: dict[str, list[float]]
    event_ids: dict[str, dict[str, int]]
    connections: int


class Sink:
    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hooklane-sink-")))
            self.ca_path = folder / "ca.pem"
            self.port, self.tls_port, control_port = free_port(), free_port(), free_port()
            arguments = map(str, (self.port, self.tls_port, control_port, self.ca_path))
            command = [sys.executable, "-m", "benchmarks.sink_server", *arguments]
            self.process = Process("receiver", command, folder, {}, cwd=ROOT)
            self.process.is_ready = lambda: "sink ready" in self.process.log()
            cleanup.callback(self.process.kill)
            self.process.start()
            self._control_address = (LOOPBACK, control_port)
            self._origins_port = 0
            self._addresses = cycle(ORIGINS.hosts())
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def url(self, path: str, *, tls: bool = False) -> str:
        """A sender trusts the TLS URLs through WEBHOOK_CA_BUNDLE=`ca_path`."""
        return f"https://{LOOPBACK}:{self.tls_port}{path}" if tls else f"http://{LOOPBACK}:{self.port}{path}"

    def new_origin(self) -> str:
        """The next of 65,534 `http://address:port`, at which paths behave and count as they do at `url`."""
        self._origins_port = self._origins_port or self._ask("open_origins")
        return f"http://{next(self._addresses)}:{self._origins_port}"

    def behave(
        self,
        prefix: str = "/",
        *,
        status: int = 200,
        delay: float = 0,
        hang: bool = False,
        timed: bool = False,
        tracked: bool = False,
    ) -> None:
        """Set how the paths under `prefix` answer from now on. The longest prefix wins.

        `timed` records the latency of events that `send_paced` stamped; `tracked` counts each event id.
        """
        self._ask(
            "behave", prefix=prefix, status=status, delay=delay, hang=hang, timed=timed, tracked=tracked
        )

    def reset(self) -> None:
        """Forget what has arrived. Behaviours stay."""
        self._ask("reset")

    def count(self, prefix: str = "/") -> int:
        return int(self._ask("count", prefix=prefix))

    def wait(self, count: int, prefix: str = "/", patience: float = 20) -> None:
        """Wait for `count` requests, and give up once none has come for `patience` seconds."""
        arrived = self._ask("wait", count=count, prefix=prefix, patience=patience)
        if arrived < count:
            raise WrongResult(f"{arrived} of {count} requests arrived, then none for {patience:g} s")

    def report(self) -> Report:
        tally = self._ask("report")
        return Report(**{**tally, "samples": [Sample.parse(*sample) for sample in tally["samples"]]})

    def _ask(self, command: str, **arguments: object) -> Any:
        with socket.create_connection(self._control_address) as control, control.makefile("rb") as replies:
            control.sendall(json.dumps([command, arguments]).encode() + b"\n")
            return json.loads(replies.readline())
