"""Whose certificates are trusted, and which one is shown."""

import os
import secrets
import ssl
import tempfile
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import certifi
from cryptography.hazmat.primitives import serialization

from webhooks.transport.reply import Failure, Fault


class Identity(NamedTuple):
    """What one endpoint adds to TLS, as PEM."""

    client_certificate: str = ""
    client_key: str = ""
    ca_certificate: str = ""


@lru_cache(maxsize=10_000)
def tls_context(ca_bundle: str, identity: Identity | None) -> ssl.SSLContext:
    """Verifies the host name, and the chain against certifi, the system, SSL_CERT_FILE and `ca_bundle`."""
    context = bare_context()
    try:
        if identity and (folder := _system_folder()):
            # It is read as needed. Loading every CA would cost each identity 30 ms and a megabyte.
            context.load_verify_locations(capath=folder)
        else:
            context.load_verify_locations(certifi.where())
            context.load_default_certs()
            if "SSL_CERT_FILE" in os.environ:  # OpenSSL has read that in place of the system's file.
                with suppress(FileNotFoundError):
                    context.load_verify_locations(ssl.get_default_verify_paths().openssl_cafile)
        for path in filter(None, [ca_bundle, os.environ.get("SSL_CERT_FILE", "").strip()]):
            context.load_verify_locations(path)
        if identity:
            add_identity(context, identity)
    except OSError as error:
        raise Failure(Fault.LOCAL, f"the worker could not load its certificates: {error}") from None
    return context


def bare_context() -> ssl.SSLContext:
    # Not `create_default_context`: from Python 3.13 it refuses a CA as `openssl req` makes it.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.hostname_checks_common_name = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # A trusted CA need not be a root.
    context.options |= ssl.OP_NO_TICKET  # No session is ever resumed.
    context.set_alpn_protocols(["http/1.1"])
    return context


def add_identity(context: ssl.SSLContext, identity: Identity) -> None:
    if identity.ca_certificate:
        context.load_verify_locations(cadata=identity.ca_certificate)
    if identity.client_key:
        # The slow check of an RSA key was made when it was saved.
        key = serialization.load_pem_private_key(
            identity.client_key.encode(), None, unsafe_skip_rsa_key_validation=True
        )
        # `ssl` reads a key only from a file, so it gets there under a password that nobody keeps.
        password = secrets.token_hex().encode()
        locked = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password),
        )
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(identity.client_certificate.encode() + locked)
            context.load_cert_chain(file.name, password=password)


@cache
def _system_folder() -> str | None:
    """The system's CAs, where they are filed by hash."""
    folder = ssl.get_default_verify_paths().capath
    return folder if folder and any(Path(folder).glob("*.0")) else None
