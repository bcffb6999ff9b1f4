"""A throwaway certificate authority for TLS receivers."""

import ssl
from pathlib import Path

import trustme

from tests.harness.ports import LOOPBACK


def server_context(ca_path: Path, *names: str) -> ssl.SSLContext:
    """Make an authority, write it to `ca_path` for WEBHOOK_CA_BUNDLE, and certify `names` with it."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(str(ca_path))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*names or (LOOPBACK, "localhost")).configure_cert(context)
    return context
