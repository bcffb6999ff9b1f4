"""Hooklane as its users run it: `Embedded` and `Procfile`, context managers with one interface."""

import atexit
import os
import re
import secrets
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import Any, Self

import requests
from cryptography.fernet import Fernet
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.utils.functional import cached_property

from tests.harness.api import Api
from tests.harness.installation import ROOT, user_python
from tests.harness.ports import LOOPBACK, free_port
from tests.harness.processes import Process
from tests.harness.servers import Postgres, Redis

# Retries, timeouts and lease expiry that a test can wait for.
QUICK = {
    "OPEN_WEBHOOK_RETRY_DELAYS": "0.2,0.2,0.2,0.2,0.2",
    "TASK_WEBHOOK_RETRY_DELAYS": "0.2,0.2,0.2,0.2,0.2",
    "WEBHOOK_TIMEOUT": "2",
    "WEBHOOK_LEASE": "4",
    "WEBHOOK_SWEEP_INTERVAL": "0.5",
}

SECRETS = {"SECRET_KEY": secrets.token_urlsafe(50), "WEBHOOK_ENCRYPTION_KEYS": Fernet.generate_key().decode()}

PASSWORD = secrets.token_urlsafe()

# A value of None removes a variable.
Env = Mapping[str, object]


class Stack:
    key: str
    """A platform key with every scope."""

    def __init__(self, env: Env | None, source: Path = ROOT) -> None:
        self._cleanup = ExitStack()
        self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hooklane-")))
        self.run_from(source)
        self.data_dir = self.folder / "data"
        self.urls: list[str] = []
        self.processes: list[Process] = []
        self.roles: dict[str, list[Process]] = {"web": [], "worker": [], "beat": []}
        self.env: dict[str, object] = {
            "PATH": os.pathsep.join([str(Path(user_python()).parent), os.defpath]),
            "HOME": self.folder,
            "PYTHONUNBUFFERED": 1,
            "PYTHONUTF8": 1,
            "DATA_DIR": self.data_dir,
            "OPEN_WEBHOOK_ALLOWED_HOSTS": LOOPBACK,
            **(env or {}),
        }
        self._ports: dict[Process, int] = {}

    def __enter__(self) -> Self:
        try:
            self._prepare()
            self.start()
            self.api = self._cleanup.enter_context(Api(self.url, self.key))
        except BaseException as error:
            self.__exit__(type(error))
            raise
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            self.kill()
            if error_type and issubclass(error_type, Exception):
                print(self.logs(last=60), file=sys.stderr)

    @property
    def url(self) -> str:
        return self.urls[0]

    @property
    def web(self) -> Process:
        return self.roles["web"][0]

    @property
    def workers(self) -> list[Process]:
        return self.roles["worker"]

    @property
    def beat(self) -> Process:
        return self.roles["beat"][0]

    def run_from(self, source: Path) -> None:
        """Names the checkout that processes start from."""
        (self.folder / "source").unlink(missing_ok=True)
        (self.folder / "source").symlink_to(source)

    def start(self) -> None:
        """Start, side by side, every process that isn't running."""
        stopped = [process for process in self.processes if not process.running]
        for process in stopped:
            process.env = self.environment(self._address(process))
            process.start(wait=False)
        for process in stopped:
            process.wait_until_ready()

    def stop(self) -> None:
        """SIGTERM every process at once, as a platform does."""
        with ThreadPoolExecutor() as threads:
            list(threads.map(Process.terminate, [process for process in self.processes if process.running]))

    def kill(self) -> None:
        for process in self.processes:
            process.kill()

    def restart(self, env: Env | None = None) -> None:
        """Stop with SIGTERM and start again on the same data and ports, with changed settings if given."""
        self.stop()
        self.env.update(env or {})
        self.start()

    def environment(self, changes: Env | None = None) -> dict[str, str]:
        merged = {**self.env, **(changes or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def manage(
        self, *args: str, env: Env | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        return self._run([user_python(), "manage.py", *args], env, check=check)

    @cached_property
    def operator(self) -> tuple[str, str]:
        return self.create_operator()

    def create_operator(self) -> tuple[str, str]:
        """Return the name and password of a new superuser. `createsuperuser` would take seconds."""
        name = f"operator-{secrets.token_hex(4)}"
        self.query(
            "INSERT INTO auth_user (username, password, is_superuser, is_staff, is_active, first_name,"
            " last_name, email, date_joined)"
            " VALUES (%s, %s, true, true, true, '', '', '', CURRENT_TIMESTAMP)",
            [name, _password_hash()],
        )
        return name, PASSWORD

    def logs(self, last: int = 0) -> str:
        """Every process's output, or the `last` lines of each."""
        return "\n".join(
            "\n".join([f"--- {process.name} ---", *process.log().splitlines()[-last:]])
            for process in self.processes
        )

    def query(self, sql: str, params: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        """Run and commit one statement, with %s placeholders on either database."""
        raise NotImplementedError

    def _prepare(self) -> None:
        raise NotImplementedError

    def _add_process(self, name: str, command: Sequence[str], port: int | None = None) -> Process:
        process = Process(name, command, self.folder, {}, cwd=self.folder / "source")
        self.processes.append(process)
        if port:
            url = f"http://{LOOPBACK}:{port}"
            self.urls.append(url)
            self._ports[process] = port
            process.is_ready = lambda: _is_healthy(url)
        return process

    def _address(self, process: Process) -> Env:
        return {"HOST": LOOPBACK, "PORT": self._ports[process]} if process in self._ports else {}

    def _run(
        self, command: Sequence[str], env: Env | None = None, *, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            command,
            env=self.environment(env),
            cwd=self.folder / "source",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        if check and result.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
        return result


class Embedded(Stack):
    """`manage.py serve`, whose one process has every role. `fresh` starts it on an empty data folder."""

    def __init__(self, env: Env | None = None, *, fresh: bool = False, source: Path = ROOT) -> None:
        super().__init__(env, source)
        self._fresh = fresh
        port = free_port()
        self.process = self._add_process(
            "serve", [user_python(), "manage.py", "serve", "--port", str(port)], port
        )
        for processes in self.roles.values():
            processes.append(self.process)

    @property
    def database_path(self) -> Path:
        (path,) = self.data_dir.glob("*.sqlite3")
        return path

    def query(self, sql: str, params: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        with closing(sqlite3.connect(self.database_path, timeout=20, isolation_level=None)) as connection:
            return connection.execute(sql % (("?",) * len(params)) if params else sql, params).fetchall()

    def _prepare(self) -> None:
        if self._fresh:
            self.start()
            self.key = re.findall(r"oag_[0-9a-f]{64}", self.process.log())[0]
        else:
            template = _embedded_template()
            shutil.copytree(template.data_dir, self.data_dir)
            self.key = template.key


class Procfile(Stack):
    """The Procfile's processes, on a database of their own.

    PostgreSQL is shared with other stacks unless one is given, so give one before stopping or freezing it.
    Redis is private unless one is given. `fresh` runs `release` on an empty database instead of copying one.
    `via` takes the place of PostgreSQL's `host:port` in DATABASE_URL.
    """

    def __init__(
        self,
        workers: int = 2,
        webs: int = 1,
        env: Env | None = None,
        *,
        beats: int = 1,
        postgres: Postgres | None = None,
        redis: Redis | None = None,
        fresh: bool = False,
        via: str | None = None,
        source: Path = ROOT,
    ) -> None:
        super().__init__({**SECRETS, **(env or {})}, source)
        self._fresh = fresh
        self._via = via
        self.postgres = postgres or shared_postgres()
        self.redis = redis or self._cleanup.enter_context(Redis())
        self.env.setdefault("REDIS_URL", self.redis.url)
        for role, count in (("web", webs), ("worker", workers), ("beat", beats)):
            for _ in range(count):
                self._define(role)

    def add(self, role: str) -> Process:
        """Start one more web, worker or beat."""
        process = self._define(role)
        process.env = self.environment(self._address(process))
        process.start()
        return process

    def query(self, sql: str, params: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        with self.postgres.connect(self.database) as connection:
            cursor = connection.execute(sql, params or None)
            return cursor.fetchall() if cursor.description else []

    def _define(self, role: str) -> Process:
        name = f"{role}.{len(self.roles[role]) + 1}"
        process = self._add_process(name, _procfile_command(role), free_port() if role == "web" else None)
        if role == "worker":
            process.is_ready = lambda: "worker ready" in process.log(this_run=True)
        self.roles[role].append(process)
        return process

    def _prepare(self) -> None:
        if self._fresh:
            self._release()
        else:
            template, self.key = _postgres_template(self.postgres)
            self._use_database(self.postgres.create_database(template))
        self._cleanup.callback(self._drop_database)

    def _release(self) -> None:
        self._use_database(self.postgres.create_database())
        self._run(_procfile_command("release"))
        self.key = self.manage("create_key").stdout.strip()

    def _use_database(self, name: str) -> None:
        self.database = name
        url = f"postgres://postgres@{self._via}/{name}" if self._via else self.postgres.url(name)
        self.env.setdefault("DATABASE_URL", url)

    def _drop_database(self) -> None:
        if self.postgres.process.running:
            self.postgres.thaw()
            self.postgres.drop_database(self.database)


@cache
def shared_postgres() -> Postgres:
    """One server for this Python process, stopped when it exits."""
    server = Postgres()
    server.start()
    atexit.register(server.close)
    return server


@cache
def _postgres_template(postgres: Postgres) -> tuple[str, str]:
    """A migrated database, and the platform key that it holds."""
    if postgres is not shared_postgres():
        template, key = _postgres_template(shared_postgres())
        return postgres.restore(shared_postgres().dump(template)), key
    stack = Procfile(workers=0, webs=0, beats=0, postgres=postgres)
    with stack._cleanup:
        stack._release()
    return stack.database, stack.key


@cache
def _embedded_template() -> Embedded:
    """A stopped `serve` after its first start, whose data folder lasts until Python exits."""
    stack = Embedded(fresh=True).__enter__()
    atexit.register(stack.__exit__, None)
    stack.stop()
    return stack


@cache
def _password_hash() -> str:
    return PBKDF2PasswordHasher().encode(PASSWORD, secrets.token_hex(16))


def _procfile_command(role: str) -> list[str]:
    commands = dict(re.findall(r"^(\w+):\s*(.+)$", (ROOT / "Procfile").read_text(), re.MULTILINE))
    return ["/bin/sh", "-c", f"exec {commands[role]}"]


def _is_healthy(url: str) -> bool:
    with Api(url) as api:
        try:
            return api.get("/healthz", timeout=5).status_code == 200
        except requests.RequestException:
            return False
