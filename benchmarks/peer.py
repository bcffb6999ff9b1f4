"""A reference: django-webhook, with its log on, in an environment of its own and on the same servers."""

import hmac
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks.measuring import Bench, Run, Stopwatch, median_rate, require, secret_for, verify_arrivals
from benchmarks.payloads import SMALL
from benchmarks.sink import Sample
from tests.harness.installation import ROOT
from tests.harness.processes import Process
from tests.harness.servers import Redis
from tests.harness.stack import shared_postgres
from tests.harness.waiting import eventually

ENVIRONMENT = ROOT / ".bench" / "peer"
PYTHON = str(ENVIRONMENT / "bin" / "python")
REQUIREMENTS = ["django-webhook==0.0.15", "celery[redis,gevent]", "hiredis", "psycopg[binary,pool]"]

# Five subscribers spread the cost of saving a model, so this is the peer's best rate.
PATHS = [f"/peer/{number}" for number in range(5)]


def peer(bench: Bench) -> float:
    _install()
    cores = os.cpu_count() or 1
    return max(
        _rate(bench, "prefork", workers=1, concurrency=2 * cores),
        _rate(bench, "gevent", workers=cores, concurrency=10),
    )


def _install() -> None:
    record = ENVIRONMENT / "installed.json"
    if not record.exists() or json.loads(record.read_text()) != REQUIREMENTS:
        print("  Installing django-webhook", flush=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", ENVIRONMENT], check=True)
        pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, *REQUIREMENTS], check=True)
        record.write_text(json.dumps(REQUIREMENTS))


def _rate(bench: Bench, pool: str, *, workers: int, concurrency: int) -> float:
    print(f"  {workers} {pool} worker(s), each with a concurrency of {concurrency}:", flush=True)
    with ExitStack() as cleanup:
        project = Project(bench, cleanup, pool, concurrency)
        project.start_workers(workers)
        return median_rate(bench, project.run)


class Project:
    """`benchmarks.peer_project` on a new database and a new Redis, which last until `cleanup` closes."""

    def __init__(self, bench: Bench, cleanup: ExitStack, pool: str, concurrency: int) -> None:
        self.sink = bench.sink
        self.cleanup = cleanup
        self.postgres = shared_postgres()
        self.redis = cleanup.enter_context(Redis())
        database = self.postgres.create_database()
        cleanup.callback(self.postgres.drop_database, database)
        self.connection = cleanup.enter_context(self.postgres.connect(database))
        self.workers: list[Process] = []
        self.env = {
            "DJANGO_SETTINGS_MODULE": "benchmarks.peer_project.settings",
            "DATABASE_URL": self.postgres.url(database),
            "REDIS_URL": self.redis.url,
            "POOL": pool,
            "CONCURRENCY": str(concurrency),
        }
        self._django("migrate", "--run-syncdb")
        self._django("subscribe", json.dumps({self.sink.url(path): secret_for(path) for path in PATHS}))

    def start_workers(self, count: int) -> None:
        folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hooklane-peer-")))
        command = [PYTHON, "-m", "celery", "--app", "benchmarks.peer_project.apps", "worker"]
        command += ["--pool", self.env["POOL"], "--concurrency", self.env["CONCURRENCY"]]
        command += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        for number in range(count):
            name = f"peer.{number}"
            worker = Process(name, [*command, "--hostname", name], folder, self.env, cwd=ROOT)
            self.cleanup.callback(worker.kill)
            worker.start()
            self.workers.append(worker)
        eventually(
            lambda: all("worker ready" in worker.log() for worker in self.workers), what="the peer's workers"
        )

    def run(self, size: int) -> Run:
        events = size // len(PATHS) + 1
        total = events * len(PATHS)
        logged_before = self._logged()
        self.sink.reset()
        others = {
            "postgres": self.postgres.process,
            "redis": self.redis.process,
            "receiver": self.sink.process,
        }
        stopwatch = Stopwatch({"worker": self.workers, **{role: [one] for role, one in others.items()}})
        publisher = json.loads(self._django("publish", str(events), bytes(SMALL[0].data).decode()))
        # The clock starts at the first save, so Django's start-up isn't held against the peer.
        stopwatch.started = publisher["started"]
        self.sink.wait(total)
        eventually(lambda: self._logged() - logged_before >= total, what="the peer's log")
        run = stopwatch.stop(total)
        verify_arrivals(self.sink, dict.fromkeys(PATHS, events), _has_peer_signature)
        require("log entries", self._logged() - logged_before, total)
        return replace(run, cpu_seconds={**run.cpu_seconds, "publisher": publisher["cpu_seconds"]})

    def _logged(self) -> int:
        sql = "SELECT count(*) FROM django_webhook_webhookevent WHERE status = 'SUCCESS'"
        return int(self.connection.execute(sql).fetchall()[0][0])

    def _django(self, *arguments: str) -> str:
        command = [PYTHON, "-W", "ignore", "-m", "django", *arguments]
        return subprocess.check_output(command, env=self.env, cwd=ROOT, text=True)


def _has_peer_signature(sample: Sample) -> bool:
    signed = f"{sample.headers['django-webhook-request-timestamp']}:".encode() + sample.body
    expected = hmac.new(secret_for(sample.path).encode(), signed, "sha256").hexdigest()
    return sample.headers["django-webhook-signature-v1"] == expected
