"""What the fields that fit a receiver may be: its own signature, its credentials and its certificates."""

import re
import ssl
from collections.abc import Mapping, Sequence
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from openplatform.models import masked_auth
from openplatform.subscriptions.templates import PLACEHOLDER
from webhooks import validation
from webhooks.credentials import MASK
from webhooks.errors import Invalid, Missing
from webhooks.transport import tls, urls
from webhooks.transport.headers import check_name, clean_header_value
from webhooks.transport.signing import BODY, ENCODINGS, EVENT_ID, SIGNATURE, TIMESTAMP
from webhooks.validation import Rule, nullable, object_of, one_of, text

ALGORITHMS = ("sha256", "sha512", "sha1")
CLIENT_AUTHS = ("basic", "body")
LONGEST_PATTERN = 500
LONGEST_CREDENTIAL = 4096
LONGEST_PEM = 32 * 1024

_PEM_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END \1-----")


def _header_name(value: Any) -> str:
    check_name(name := validation.string(value).strip())
    return name


def _pattern(needed: str, others: Sequence[str]) -> Rule:
    def rule(value: Any) -> str:
        if len(validation.string(value)) > LONGEST_PATTERN:
            raise ValueError(f"must be at most {LONGEST_PATTERN} characters long")
        pattern = PLACEHOLDER.sub(lambda found: "{{" + found[1].strip() + "}}", value)
        rest = pattern
        for placeholder in (needed, *others):
            rest = rest.replace(placeholder, " ", 1)
        if needed not in pattern or "{{" in rest:
            raise ValueError(f"must hold {needed}, and may hold {' and '.join(others)}, each once")
        return pattern

    return rule


_SIGNATURE = object_of(
    {
        "header": _header_name,
        "value": lambda value: _pattern(SIGNATURE, [TIMESTAMP])(clean_header_value(value)),
        "content": _pattern(BODY, [TIMESTAMP, EVENT_ID]),
        "algorithm": nullable(one_of(ALGORITHMS)),
        "encoding": nullable(one_of(list(ENCODINGS))),
        "timestamp_header": nullable(_header_name),
    },
    required=["header", "value", "content"],
)


def checked_signature(value: Any) -> dict[str, str]:
    scheme = _without_nulls(_SIGNATURE(value))
    if TIMESTAMP in scheme["content"] and not (TIMESTAMP in scheme["value"] or "timestamp_header" in scheme):
        raise Missing(
            "", "signs a timestamp, so it needs that in its value, or a {}", mentions=["timestamp_header"]
        )
    return scheme


def _credential(value: Any) -> str:
    """Not trimmed, as a space may be part of it."""
    if len(validation.string(value)) > LONGEST_CREDENTIAL:
        raise ValueError(f"must be at most {LONGEST_CREDENTIAL:,} characters long")
    if not value.isprintable():
        raise ValueError("must not hold a line break or an invisible character")
    return value


def _username(value: Any) -> str:
    if ":" in _credential(value):
        raise ValueError("must not hold a colon")
    return value


def _client_secret(value: Any) -> str:
    if not _credential(value):
        raise ValueError("must not be blank")
    return value


_AUTHS: dict[str, Rule] = {
    "basic": object_of(
        {"type": str, "username": _username, "password": _credential}, required=["username", "password"]
    ),
    "oauth2": object_of(
        {
            "type": str,
            "token_url": validation.url,
            "client_id": text(LONGEST_CREDENTIAL),
            "client_secret": _client_secret,
            "scope": nullable(text(LONGEST_CREDENTIAL, may_be_blank=True)),
            "audience": nullable(text(LONGEST_CREDENTIAL, may_be_blank=True)),
            "client_auth": nullable(one_of(CLIENT_AUTHS)),
        },
        required=["token_url", "client_id", "client_secret"],
    ),
}
AUTH_TYPES = list(_AUTHS)


def checked_auth(value: Any) -> dict[str, str]:
    """The rest of its rule needs the stored values: see `unmasked_auth`."""
    if value is None:
        return {}
    kind = validation.apply(one_of(AUTH_TYPES), validation.mapping(value).get("type"), "", path=".type")
    return _without_nulls(_AUTHS[kind](value))


def unmasked_auth(given: Mapping[str, str], stored: Mapping[str, str]) -> dict[str, str]:
    fields = _unmasked("auth", given, stored, masked_auth(stored))
    if urls.MASK in fields.get("token_url", ""):
        raise Invalid(
            "auth",
            f"{{}} has a part that is masked as {urls.MASK}; give the whole URL",
            mentions=["token_url"],
        )
    return fields


def _pem_blocks(value: Any) -> list[tuple[str, bytes]]:
    """By label. Pasting may have indented them, or turned their line breaks into spaces or a written \\n."""
    found = _PEM_BLOCK.findall(text(LONGEST_PEM)(value).replace("\\r", "").replace("\\n", "\n"))
    return [
        (label, "\n".join([f"-----BEGIN {label}-----", *body.split(), f"-----END {label}-----"]).encode())
        for label, body in found
    ]


def _certificates(value: Any) -> str:
    blocks = b"\n".join(block for label, block in _pem_blocks(value) if label == "CERTIFICATE")
    try:
        chain = x509.load_pem_x509_certificates(blocks)
    except (ValueError, x509.InvalidVersion):
        raise ValueError("must be PEM certificates, from -----BEGIN CERTIFICATE-----") from None
    return b"".join(one.public_bytes(serialization.Encoding.PEM) for one in chain).decode()


def _private_key(value: Any) -> str:
    keys = [block for label, block in _pem_blocks(value) if label.endswith("PRIVATE KEY")]
    if "ENCRYPTED" in value:
        raise ValueError("must not have a passphrase; `openssl pkey -in FILE` prints it without")
    try:
        key = serialization.load_pem_private_key(b"".join(keys[:1]), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("must be a PEM private key, from -----BEGIN PRIVATE KEY-----") from None
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def _or_mask(rule: Rule) -> Rule:
    return lambda value: None if value in (None, "") else MASK if value == MASK else rule(value)


_TLS = object_of(
    {
        "client_certificate": _or_mask(_certificates),
        "client_key": _or_mask(_private_key),
        "ca_certificate": _or_mask(_certificates),
    }
)


def checked_tls(value: Any) -> dict[str, str]:
    """The rest of its rule needs the stored values: see `unmasked_tls`."""
    return {} if value is None else _without_nulls(_TLS(value))


def unmasked_tls(given: Mapping[str, str], stored: Mapping[str, str]) -> dict[str, str]:
    fields = _unmasked("tls", given, stored, dict.fromkeys(stored, MASK))
    pair = ["client_key", "client_certificate"]
    if len(fields.keys() & pair) == 1:
        raise Missing("tls", "needs {} and {} together", mentions=pair)
    try:
        tls.add_identity(tls.bare_context(), tls.Identity(**fields))
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise Invalid("tls", "{} does not match the first certificate of {}", mentions=pair) from None
        raise Invalid("tls", f"OpenSSL refuses it: {str(error.reason).lower().replace('_', ' ')}") from None
    return fields


def _unmasked(
    field: str, given: Mapping[str, str], stored: Mapping[str, str], shown: Mapping[str, str]
) -> dict[str, str]:
    """What is written back as it was shown keeps its stored value."""
    fields = {name: stored[name] if shown.get(name) == value else value for name, value in given.items()}
    for name in (name for name, value in fields.items() if value == MASK):
        raise Invalid(field, "{} has no stored value for the mask to keep", mentions=[name])
    return fields


def _without_nulls(members: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}
