"""Whose certificates are trusted."""

import os
import ssl
from contextlib import suppress
from functools import lru_cache

import certifi

from webhooks.transport.reply import Failure, Fault


@lru_cache(maxsize=1)
def tls_context(ca_bundle: str) -> ssl.SSLContext:
    """Verifies the host name, and the chain against certifi, the system, SSL_CERT_FILE and `ca_bundle`."""
    # Not `create_default_context`: from Python 3.13 it refuses a CA as `openssl req` makes it.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.hostname_checks_common_name = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # A trusted CA need not be a root.
    context.options |= ssl.OP_NO_TICKET  # No session is ever resumed.
    context.set_alpn_protocols(["http/1.1"])
    try:
        context.load_verify_locations(certifi.where())
        context.load_default_certs()
        if "SSL_CERT_FILE" in os.environ:  # OpenSSL has read that in place of the system's file.
            with suppress(FileNotFoundError):
                context.load_verify_locations(ssl.get_default_verify_paths().openssl_cafile)
        if ca_bundle:
            context.load_verify_locations(ca_bundle)
    except OSError as error:
        raise Failure(Fault.LOCAL, f"the worker could not load its trusted CAs: {error}") from None
    return context
