"""A real Squid on loopback, with the configuration that the docs give."""

import re
import shutil
import socket
import tempfile
from pathlib import Path
from typing import Self

from tests.harness.installation import ROOT
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.processes import Process
from tests.harness.servers import find_program

# The password is "open sesame".
LOGIN = "hooklane:open%20sesame"
_HELPER = """#!/bin/sh
while read -r login; do [ "$login" = "hooklane open%20sesame" ] && echo OK || echo ERR; done
"""


class Squid:
    """It lets through only requests to loopback's `allowed_ports`."""

    def __init__(self, *allowed_ports: int, logs: bool = True) -> None:
        self.port = free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self._folder = folder = Path(tempfile.mkdtemp(prefix="hooklane-squid-"))
        # Started by root, it runs as another user.
        folder.chmod(0o777)
        (folder / "helper").write_text(_HELPER)
        (folder / "helper").chmod(0o755)
        [documented] = re.findall(r"```squid\n(.*?)```", (ROOT / "docs/proxy.md").read_text(), re.DOTALL)
        own = f"""
            acl receivers port {" ".join(map(str, allowed_ports))}
            http_access allow workers receivers
        """
        text = re.sub(r"http_port .*", f"http_port {self.address}", documented)
        text = re.sub(r"auth_param basic program .*", f"auth_param basic program {folder}/helper", text)
        text = re.sub(r"# Exceptions .*", own, text)
        text += f"""
            pid_filename none
            access_log {f"stdio:{folder}/access.log" if logs else "none"}
            cache_log {folder}/cache.log
            pinger_enable off
            dns_nameservers {LOOPBACK}
            visible_hostname squid.test
            max_filedescriptors 16384
        """
        (folder / "squid.conf").write_text(text)
        command = [str(find_program("squid")), "-N", "-n", f"test{self.port}", "-f", f"{folder}/squid.conf"]
        self.process = Process("squid", command, folder, {})
        self.process.is_ready = self._listens

    def __enter__(self) -> Self:
        self.process.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        shutil.rmtree(self._folder, ignore_errors=True)
        for segment in Path("/dev/shm").glob(f"test{self.port}-*"):
            segment.unlink(missing_ok=True)

    def log(self) -> str:
        return (self._folder / "access.log").read_text()

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0
