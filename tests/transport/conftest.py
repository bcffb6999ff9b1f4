import os

import pytest

from tests.transport.wire import Sender, WireServer, response


@pytest.fixture(scope="session")
def sender_process(tmp_path_factory):
    """Started with a proxy and a .netrc, neither of which may have any effect."""
    netrc = tmp_path_factory.mktemp("home") / ".netrc"
    netrc.write_text("default login worker password from-netrc\n")
    proxy = WireServer(response(418))
    proxies = dict.fromkeys(["http_proxy", "https_proxy", "all_proxy"], proxy.url)
    env = {"DJANGO_SETTINGS_MODULE": "tests.settings", "NETRC": str(netrc), "no_proxy": "", **proxies}
    sender = Sender({**os.environ, **env})
    with sender.process:
        yield sender
        sender.process.kill()
    proxy.close()


@pytest.fixture
def sender(sender_process):
    sender_process.configure()
    return sender_process


@pytest.fixture
def serve():
    servers = []

    def start(answer=None, **options):
        servers.append(WireServer(response() if answer is None else answer, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()
