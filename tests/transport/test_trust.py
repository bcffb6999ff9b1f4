"""Each sender is a process of its own, as OpenSSL takes its paths from the environment."""

import os
import ssl
import subprocess
from contextlib import ExitStack

import pytest
import trustme

from tests.conftest import program_or_skip
from tests.harness.certificates import server_context
from tests.harness.installation import user_python
from tests.harness.mounts import with_files_replaced
from tests.transport.wire import Sender
from webhooks.transport.reply import Fault

OWN_TLS = {"ca_certificate": trustme.CA().cert_pem.bytes().decode()}


def certifi_file():
    return subprocess.check_output([user_python(), "-m", "certifi"], text=True).strip()


@pytest.fixture
def start_sender():
    with ExitStack() as running:

        def start(env, wrapper=()):
            inherited = {name: value for name, value in os.environ.items() if not name.startswith("SSL_CERT")}
            sender = Sender({**inherited, "DJANGO_SETTINGS_MODULE": "tests.settings", **env}, wrapper)
            running.enter_context(sender.process)
            running.callback(sender.process.kill)
            return sender

        yield start


@pytest.mark.parametrize("has_cert_file", [False, True])
def test_the_systems_store_the_cert_file_and_the_bundle_are_trusted_together(
    start_sender, serve, tmp_path, has_cert_file
):
    names = ["system", "cert_file", "bundle", "unknown"]
    urls = [serve(tls=server_context(tmp_path / name)).url for name in names]
    locate = "import ssl; print(ssl.get_default_verify_paths().openssl_cafile)"
    system_file = subprocess.check_output([user_python(), "-c", locate], text=True).strip()
    if not os.path.exists(system_file):
        pytest.skip(f"needs the system's CAs in {system_file}")
    sender = start_sender(
        {"SSL_CERT_FILE": str(tmp_path / "cert_file")} if has_cert_file else {},
        with_files_replaced({system_file: tmp_path / "system"}),
    )
    sender.configure(WEBHOOK_CA_BUNDLE=str(tmp_path / "bundle"))

    refused = Fault.UNTRUSTED_CERTIFICATE
    for tls in (None, OWN_TLS):
        faults = [reply.fault for reply in sender.post_together(urls, tls=tls)]
        assert faults == [None, None if has_cert_file else refused, None, refused]


def test_the_public_authorities_are_trusted_on_a_system_that_has_none(start_sender, serve, tmp_path):
    server = serve(tls=server_context(tmp_path / "ca.pem"))
    sender = start_sender({}, with_files_replaced({certifi_file(): tmp_path / "ca.pem"}))
    sender.configure()
    assert [sender.post(server.url, tls=tls).status for tls in (None, OWN_TLS)] == [200, 200]


def test_a_receivers_own_certificate_can_be_trusted(start_sender, serve, tmp_path):
    issued, context = trustme.CA().issue_cert("127.0.0.1"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issued.cert_chain_pems[0].write_to_path(tmp_path / "own.pem")
    issued.configure_cert(context)
    sender = start_sender({}, with_files_replaced({certifi_file(): tmp_path / "own.pem"}))
    sender.configure()
    url = serve(tls=context).url
    assert [sender.post(url, tls=tls).status for tls in (None, OWN_TLS)] == [200, 200]


def test_a_ca_as_openssl_makes_it_is_accepted(sender, serve, tmp_path):
    """It has no key usage, which Python's own defaults demand from 3.13 on."""
    openssl = program_or_skip("OpenSSL", "openssl")
    request = [openssl, "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    for options in (
        "-subj /CN=company -keyout ca.key -out ca.pem",
        "-subj /CN=hook -keyout hook.key -out hook.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run([*request, *options.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "hook.pem", tmp_path / "hook.key")
    sender.configure(WEBHOOK_CA_BUNDLE=str(tmp_path / "ca.pem"))
    reply = sender.post(serve(tls=context).url)
    assert (reply.status, reply.error) == (200, "")


def test_a_ca_that_is_not_a_root_can_be_trusted(sender, serve, tmp_path):
    issuer = trustme.CA().create_child_ca()
    issuer.cert_pem.write_to_path(tmp_path / "ca.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert("127.0.0.1").configure_cert(context)
    sender.configure(WEBHOOK_CA_BUNDLE=str(tmp_path / "ca.pem"))
    assert sender.post(serve(tls=context).url).status == 200
