"""A child process with a log file, signalled together with its descendants."""

import atexit
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from tests.harness.waiting import eventually

START_TIMEOUT = 90.0


class Process:
    def __init__(
        self, name: str, command: Sequence[str], folder: Path, env: Mapping[str, str], **options: Any
    ) -> None:
        self.name = name
        self.command = command
        self.env = dict(env)
        self.log_path = folder / f"{name}.log"
        self.is_ready: Callable[[], object] = lambda: True
        self._options = {"cwd": folder, **options}
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def pid(self) -> int:
        assert self._child, f"{self.name} is not started"
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self, *, wait: bool = True) -> None:
        if self.running:
            raise RuntimeError(f"{self.name} is running already")
        self.kill()
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                self.command,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._options,
            )
        atexit.register(self.kill)
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self) -> None:
        def ready() -> object:
            if not self.running:
                raise RuntimeError(f"{self.name} exited while starting:\n{self.log(this_run=True)}")
            return self.is_ready()

        eventually(ready, START_TIMEOUT, what=f"{self.name} to start")

    def terminate(self, timeout: float = 30, *, using: int = signal.SIGTERM) -> int:
        """Signal only the main process, as a supervisor does, and return its exit status."""
        assert self._child, f"{self.name} is not started"
        self.thaw()
        self._child.send_signal(using)
        try:
            return self._child.wait(timeout)
        finally:
            self.kill()

    def kill(self) -> None:
        if self._child is None:
            return
        self._signal_all(signal.SIGKILL)
        # The group also holds children that outlived the main process.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        self._child = None
        atexit.unregister(self.kill)

    def freeze(self) -> None:
        self._signal_all(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_all(signal.SIGCONT)

    def log(self, *, this_run: bool = False) -> str:
        if not self.log_path.exists():
            return ""
        return self.log_path.read_bytes()[self._log_start if this_run else 0 :].decode(errors="replace")

    def family(self) -> list[psutil.Process]:
        """The process and its descendants. PostgreSQL's leave the process group."""
        if self.running:
            with suppress(psutil.NoSuchProcess):
                main = psutil.Process(self.pid)
                return [main, *main.children(recursive=True)]
        return []

    def cpu_seconds(self) -> float:
        return self._total(lambda member: sum(member.cpu_times()[:4]))

    def memory_bytes(self) -> float:
        return self._total(lambda member: member.memory_info().rss)

    def _total(self, measure: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                total += measure(member)
        return total

    def _signal_all(self, number: int) -> None:
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)
