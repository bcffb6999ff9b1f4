"""Fixtures on real processes. Tests share `stack`, and keep apart by each making its own `app`."""

import os
import signal
from contextlib import ExitStack, closing
from functools import cache

import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import expect, sync_playwright

from tests.harness.api import Api
from tests.harness.browsing import Tabs
from tests.harness.receiver import Receiver
from tests.harness.servers import MissingProgram, Redis, find_program
from tests.harness.stack import QUICK, Embedded, Procfile, Stack, shared_postgres

settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")
expect.set_options(timeout=15_000)

MODES = ["embedded", "procfile"]
SHARED = ExitStack()
PRIVATE_STACKS = pytest.StashKey[list]()


def pytest_configure():
    # Unwind as on Ctrl-C, so that no server outlives a cancelled run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def shared_mode(item):
    return item.callspec.params.get("stack", "") if hasattr(item, "callspec") else ""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A stack costs CPU even while idle. So each shared one runs once, for its tests in a row."""
    items.sort(key=shared_mode, reverse=True)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(shared_mode(item) or item.module.__name__))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    try:
        return (yield)
    finally:
        if shared_mode(item) != shared_mode(nextitem):
            SHARED.close()
            shared_stack.cache_clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = fail_if_skipped_in_ci((yield))
    if report.failed:
        shared = [
            value for value in (getattr(item, "funcargs", None) or {}).values() if isinstance(value, Stack)
        ]
        for stack in dict.fromkeys([*shared, *item.stash.get(PRIVATE_STACKS, [])]):
            report.sections.append((f"{type(stack).__name__} logs", stack.logs(last=40)))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


def fail_if_skipped_in_ci(report):
    if (
        report.skipped
        and not hasattr(report, "wasxfail")
        and os.environ.get("CI", "").lower() in ("true", "1")
    ):
        report.outcome = "failed"
        report.longrepr = f"CI must run every test. {report.longrepr[2]}"
    return report


def program_or_skip(product, *names):
    try:
        return find_program(*names)
    except MissingProgram as error:
        pytest.skip(f"needs {product}: {error}")


@pytest.fixture(scope="session")
def chromium():
    return program_or_skip("Chromium", "chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--test-third-party-cookie-phaseout"]
        )


@pytest.fixture
def tabs(browser):
    with closing(Tabs(browser)) as opened:
        yield opened
    assert not opened.faults


@pytest.fixture(scope="session")
def node():
    return program_or_skip("Node.js", "node")


@pytest.fixture(scope="session")
def postgres():
    """Shared by every Procfile stack: don't stop or freeze it."""
    program_or_skip("PostgreSQL", "initdb")
    return shared_postgres()


@pytest.fixture(scope="session")
def redis():
    """For tests' own use. Each Procfile stack has another, as `stack.redis`."""
    program_or_skip("Redis", "redis-server", "valkey-server")
    with Redis() as server:
        yield server


@pytest.fixture(params=MODES)
def stack(request):
    """Each shared stack in turn. For only one, mark the test `on_embedded` or `on_procfile`."""
    if request.param == "procfile":
        request.getfixturevalue("postgres")
        request.getfixturevalue("redis")
    return shared_stack(request.param)


@cache
def shared_stack(mode):
    return SHARED.enter_context(Embedded(env=QUICK) if mode == "embedded" else Procfile(workers=2, env=QUICK))


@pytest.fixture
def api(stack):
    """The shared stack's API, with a platform key."""
    with Api(stack.url, stack.key) as client:
        yield client
        # A finished test's retries must not go on knocking at its receiver's port.
        for app in client.apps:
            client.delete(f"/api/apps/{app.client_id}")


@pytest.fixture
def app(api):
    return api.make_app()


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def tls_receiver():
    """Trusted by a stack that is started with `WEBHOOK_CA_BUNDLE=tls_receiver.ca_path`."""
    with Receiver(tls=True) as server:
        yield server


@pytest.fixture
def start_private(request):
    """Start a stack, and stop it when the test ends."""
    with ExitStack() as running:

        def start(stack):
            running.enter_context(stack)
            request.node.stash.setdefault(PRIVATE_STACKS, []).append(stack)
            return stack

        yield start


@pytest.fixture
def make_embedded(start_private):
    """Start a private `Embedded`, with `env` on top of the QUICK settings."""
    return lambda env=None, **options: start_private(Embedded(env={**QUICK, **(env or {})}, **options))


@pytest.fixture
def make_procfile(start_private, postgres, redis):
    """Start a private `Procfile`, with `env` on top of the QUICK settings."""
    return lambda env=None, workers=1, **options: start_private(
        Procfile(workers, env={**QUICK, **(env or {})}, **options)
    )


@pytest.fixture(params=MODES)
def make_stack(request):
    """`make_embedded` and `make_procfile` in turn."""
    return request.getfixturevalue(f"make_{request.param}")
