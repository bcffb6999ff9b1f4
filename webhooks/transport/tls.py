"""Whose certificates are trusted, and which one is shown."""

import os
import secrets
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

import certifi
from cryptography.hazmat.primitives import serialization

from webhooks.transport.reply import Failure, Fault


class Identity(NamedTuple):
    """What one endpoint adds to TLS, as PEM."""

    client_certificate: str = ""
    client_key: str = ""
    ca_certificate: str = ""


# Loading every CA would cost each identity 30 ms and a megabyte. These have only the system's folder,
# which is read as needed, and the operator's own files, until a certificate is refused: see `trust_the_rest`.
lean_contexts: WeakSet[ssl.SSLContext] = WeakSet()


@lru_cache(maxsize=10_000)
def tls_context(ca_bundle: str, identity: Identity | None) -> ssl.SSLContext:
    """Verifies the host name, and the chain against certifi, the system, SSL_CERT_FILE and `ca_bundle`."""
    context = bare_context()
    with _loading():
        if identity:
            if folder := ssl.get_default_verify_paths().capath:
                context.load_verify_locations(capath=folder)
            _trust_own_files(context, ca_bundle)
            add_identity(context, identity)
            lean_contexts.add(context)
        else:
            _trust_all(context, ca_bundle)
    return context


def trust_the_rest(context: ssl.SSLContext, ca_bundle: str) -> None:
    """From then on, it trusts all that a context without an identity does."""
    if context in lean_contexts:
        with _loading():
            if rest := _beyond_the_folder(ca_bundle):
                context.load_verify_locations(cadata=rest)
            elif rest is None:
                _trust_all(context, ca_bundle)
        lean_contexts.discard(context)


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


@contextmanager
def _loading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(Fault.LOCAL, f"the worker could not load its certificates: {error}") from None


def _trust_all(context: ssl.SSLContext, ca_bundle: str) -> None:
    context.load_verify_locations(certifi.where())
    context.load_default_certs()
    if "SSL_CERT_FILE" in os.environ:  # OpenSSL has read that in place of the system's file.
        with suppress(FileNotFoundError):
            context.load_verify_locations(ssl.get_default_verify_paths().openssl_cafile)
    _trust_own_files(context, ca_bundle)


def _trust_own_files(context: ssl.SSLContext, ca_bundle: str) -> None:
    for path in filter(None, [ca_bundle, os.environ.get("SSL_CERT_FILE", "").strip()]):
        context.load_verify_locations(path)


@cache
def _beyond_the_folder(ca_bundle: str) -> bytes | None:
    """As DER, the trusted CAs that are not filed by hash in the system's folder. None if it can't be told."""
    trusted, filed = bare_context(), bare_context()
    _trust_all(trusted, ca_bundle)
    counts, folder = trusted.cert_store_stats(), ssl.get_default_verify_paths().capath
    # `ssl` lists only CAs, and a receiver's own certificate may be trusted too.
    if not folder or counts["x509"] > counts["x509_ca"]:
        return None
    for path in Path(folder).glob("????????.[0-9]"):
        with suppress(OSError):
            filed.load_verify_locations(path)
    described = zip(trusted.get_ca_certs(True), trusted.get_ca_certs(), strict=True)
    subjects = {der: fields["subject"] for der, fields in described}
    # OpenSSL doesn't look in the folder for a subject that it has in memory, so namesakes come along.
    lacking = {subjects[der] for der in subjects.keys() - filed.get_ca_certs(True)}
    return b"".join(der for der, subject in subjects.items() if subject in lacking)
