"""Redis as it is deployed: behind a password, on TLS and a Unix socket, and under Sentinel."""

from urllib.parse import quote

import redis
import trustme

from tests.harness.ports import LOOPBACK, free_port
from tests.harness.servers import Redis

PASSWORD = "hush;/?#@+ %41"
LOGIN = f":{quote(PASSWORD, safe='')}@"


class GuardedRedis(Redis):
    """Its certificate, from the authority in `ca_path`, names LOOPBACK and not localhost."""

    def __init__(self, authority=None):
        super().__init__()
        self.authority = authority or trustme.CA()
        self.tls_port, self.socket_path = free_port(), self.folder / "redis.sock"
        self.ca_path, certificate = self.folder / "ca.pem", self.folder / "server.pem"
        self.authority.cert_pem.write_to_path(self.ca_path)
        self.authority.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.write_to_path(certificate)
        self.client = redis.Redis(LOOPBACK, self.port, password=PASSWORD, socket_timeout=10, retry=None)
        self.configure(
            requirepass=PASSWORD,
            masterauth=PASSWORD,
            unixsocket=self.socket_path,
            repl_diskless_sync_delay=0,
            tls_port=self.tls_port,
            tls_cert_file=certificate,
            tls_key_file=certificate,
            tls_ca_cert_file=self.ca_path,
            tls_auth_clients="no",
            tls_replication="yes",
        )

    def configure(self, **options):
        for name, value in options.items():
            self.process.command = [*self.process.command, f"--{name.replace('_', '-')}", str(value)]


class Sentinel(GuardedRedis):
    """Watches `primary` over TLS, as "main"."""

    def __init__(self, primary):
        super().__init__(primary.authority)
        rules = self.folder / "sentinel.conf"
        rules.write_text(
            f"sentinel monitor main {LOOPBACK} {primary.tls_port} 1\n"
            f'sentinel auth-pass main "{PASSWORD}"\n'
            "sentinel down-after-milliseconds main 1000\n"
            "sentinel failover-timeout main 3000\n"
        )
        program, *options = self.process.command
        self.process.command = [program, str(rules), *options, "--sentinel"]
