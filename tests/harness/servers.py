"""Throwaway PostgreSQL and Redis servers on loopback, with their default durability."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any, Self

import psycopg
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.harness.ports import LOOPBACK, free_port
from tests.harness.processes import Process


class MissingProgram(RuntimeError):
    pass


def find_program(*names: str) -> str:
    """The first of `names` on PATH, or among Debian's PostgreSQL programs, newest version first."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    search_path = os.pathsep.join([os.environ.get("PATH", os.defpath), *map(str, debian), "/usr/sbin"])
    for name in names:
        if found := shutil.which(name, path=search_path):
            return found
    raise MissingProgram(f"the program {' or '.join(names)} is not installed")


class Server:
    """Use as a context manager. A server keeps its port and its folder across restarts."""

    process: Process
    stop_signal = signal.SIGTERM

    def __init__(self) -> None:
        self.port = free_port()
        self._temporary = tempfile.TemporaryDirectory(prefix=f"hooklane-{type(self).__name__.lower()}-")
        self.folder = Path(self._temporary.name)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        self.process.start()

    def stop(self) -> None:
        self.process.terminate(using=self.stop_signal)

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        self.process.freeze()

    def thaw(self) -> None:
        self.process.thaw()

    def close(self) -> None:
        self.process.kill()
        self._temporary.cleanup()

    def _unprivileged_account(self) -> dict[str, Any]:
        """PostgreSQL and PgBouncer refuse to run as root."""
        if os.geteuid() != 0:
            return {}
        nobody = pwd.getpwnam("nobody")
        os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres(Server):
    # A "fast" shutdown: SIGTERM would wait for every client to leave.
    stop_signal = signal.SIGINT

    def __init__(self, **settings: object) -> None:
        programs = Path(find_program("initdb")).resolve().parent
        super().__init__()
        account = self._unprivileged_account()
        data = str(self.folder / "data")
        locale = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
        env = {"PATH": os.defpath, "LC_ALL": locale}
        initdb = [
            f"{programs}/initdb",
            "-D",
            data,
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(initdb, env=env, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **account)
        command = [f"{programs}/postgres", "-D", data, "-h", LOOPBACK, "-p", str(self.port)]
        # Several stacks share one server, each with its own connection pools.
        command += ["-c", "unix_socket_directories=", "-c", "max_connections=300"]
        command += [f"--{name}={value}" for name, value in settings.items()]
        self.process = Process("postgres", command, self.folder, env, **account)
        self.process.is_ready = self._answers

    def url(self, database: str = "postgres") -> str:
        return f"postgres://postgres@{LOOPBACK}:{self.port}/{database}"

    def connect(self, database: str = "postgres") -> psycopg.Connection[Any]:
        return psycopg.connect(self.url(database), autocommit=True, connect_timeout=10)

    def create_database(self, template: str = "template1") -> str:
        """Return the name of a new copy of `template`, to which nobody may be connected."""
        name = f"hooklane_{uuid.uuid4().hex[:12]}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def dump(self, database: str) -> bytes:
        return subprocess.check_output([find_program("pg_dump"), self.url(database)])

    def restore(self, dump: bytes) -> str:
        """Return the name of a new database."""
        name = self.create_database()
        command = [find_program("psql"), "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1"]
        subprocess.run([*command, self.url(name)], input=dump, check=True, stdout=subprocess.DEVNULL)
        return name

    def drop_database(self, name: str) -> None:
        with self.connect() as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def set_read_only(self, read_only: bool) -> None:
        """For the sessions that are open too, as when a primary is demoted."""
        with self.connect() as connection:
            connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {read_only}")
            connection.execute("SELECT pg_reload_conf()")

    def close(self) -> None:
        if self.process.running:
            # An "immediate" shutdown frees the shared memory that SIGKILL would leave behind.
            self.process.terminate(using=signal.SIGQUIT)
        super().close()

    def _answers(self) -> bool:
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True


class PgBouncer(Server):
    """In transaction mode, and otherwise at its defaults."""

    def __init__(self, postgres: Postgres) -> None:
        program = find_program("pgbouncer")
        super().__init__()
        (self.folder / "users").write_text('"postgres" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={LOOPBACK} port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = {LOOPBACK}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        account = self._unprivileged_account()
        self.process = Process("pgbouncer", [program, "pgbouncer.ini"], self.folder, {}, **account)
        self.process.is_ready = lambda: "process up" in self.process.log(this_run=True)


class Redis(Server):
    def __init__(self) -> None:
        program = find_program("redis-server", "valkey-server")
        super().__init__()
        self.url = f"redis://{LOOPBACK}:{self.port}/0"
        self.client = redis.Redis(LOOPBACK, self.port, socket_timeout=10, retry=Retry(NoBackoff(), 1))
        command = [program, "--bind", LOOPBACK, "--port", str(self.port), "--dir", str(self.folder)]
        self.process = Process("redis", command, self.folder, {"PATH": os.defpath})
        self.process.is_ready = self._answers

    def flush(self) -> None:
        self.client.flushall()

    def restart(self, *, empty: bool = False) -> None:
        self.stop()
        if empty:
            (self.folder / "dump.rdb").unlink(missing_ok=True)
        self.start()

    def close(self) -> None:
        self.client.close()
        super().close()

    def _answers(self) -> bool:
        try:
            return bool(self.client.ping())
        except redis.ConnectionError:
            return False
