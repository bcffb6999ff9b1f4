"""One signer and one verifier. Each way to sign is a `Scheme`, which is only data."""

import base64
import hmac
import re
import secrets as randomness
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

SECRET_PREFIX, PRIVATE_KEY_PREFIX, PUBLIC_KEY_PREFIX = "whsec_", "whsk_", "whpk_"
BODY, TIMESTAMP, EVENT_ID, SIGNATURE = "{{body}}", "{{timestamp}}", "{{eventId}}", "{{signature}}"
ED25519 = "ed25519"
TOLERANCE_SECONDS = 300
ENCODINGS: dict[str, Callable[[bytes], str]] = {
    "hex": bytes.hex,
    "base64": lambda signature: base64.b64encode(signature).decode(),
}

# As in `t=1,v1=...`, where a second signature is a second item of the list.
_LIST_ITEM = re.compile(r"[,;] ?\w+=(?=\{\{signature\}\}(?:[,;]|$))")


class Scheme(NamedTuple):
    header: str
    # The header's text, and what is signed, each with placeholders.
    value: str
    content: str
    algorithm: str = "sha256"
    encoding: str = "hex"
    timestamp_header: str = ""
    id_header: str = ""
    # What stands between two signatures. Without it, the header holds only one.
    separator: str = ""
    # The headers are sent once under each.
    prefixes: tuple[str, ...] = ("",)
    hmac_key: Callable[[str], bytes] = str.encode


def custom(**fields: str) -> Scheme:
    item = _LIST_ITEM.search(fields["value"])
    return Scheme(**fields, separator=item[0] if item else "")  # type: ignore[arg-type]


@lru_cache(maxsize=16)
def timestamped(prefix: str) -> Scheme:
    return custom(
        header=f"{prefix}-Signature", value=f"t={TIMESTAMP},v1={SIGNATURE}", content=f"{TIMESTAMP}.{BODY}"
    )


@lru_cache(maxsize=16)
def standard(prefixes: tuple[str, ...], algorithm: str = "sha256") -> Scheme:
    """Standard Webhooks."""
    version = "v1a," if algorithm == ED25519 else "v1,"
    return Scheme(
        header="-signature",
        value=version + SIGNATURE,
        content=f"{EVENT_ID}.{TIMESTAMP}.{BODY}",
        algorithm=algorithm,
        encoding="base64",
        timestamp_header="-timestamp",
        id_header="-id",
        separator=f" {version}",
        prefixes=prefixes,
        hmac_key=standard_key,
    )


def sign(scheme: Scheme, keys: Sequence[str], event_id: str, now: float, body: bytes) -> dict[str, str]:
    """Returns the headers. The newest of `keys` is last."""
    timestamp = str(int(now))
    content = _content(scheme, event_id, timestamp, body)
    signatures = [_signature(scheme, key, content) for key in (keys if scheme.separator else keys[-1:])]
    value = scheme.value.replace(TIMESTAMP, timestamp).replace(SIGNATURE, scheme.separator.join(signatures))
    named = (scheme.id_header, event_id), (scheme.timestamp_header, timestamp), (scheme.header, value)
    return {prefix + name: text for prefix in scheme.prefixes for name, text in named if name}


def verify(headers: Mapping[str, str], body: bytes, key: str, own: Scheme | None = None) -> bool:
    """Whether it was signed in any built-in scheme or in `own`, within five minutes of now.

    `key` is a secret or a public key.
    """
    lowered = {name.lower(): value for name, value in headers.items()}
    schemes = [own] if own else []
    for prefix in (name.removesuffix("-signature") for name in lowered if name.endswith("-signature")):
        schemes += [timestamped(prefix), standard((prefix,)), standard((prefix,), ED25519)]
    # Anyone may know a public key, so it proves nothing as the key of an HMAC.
    fitting = (one for one in schemes if (one.algorithm == ED25519) == key.startswith(PUBLIC_KEY_PREFIX))
    return any(_verifies(scheme, lowered, body, key) for scheme in fitting)


def _content(scheme: Scheme, event_id: str, timestamp: str, body: bytes) -> bytes:
    before, _, after = (
        scheme.content.replace(TIMESTAMP, timestamp).replace(EVENT_ID, event_id).partition(BODY)
    )
    return before.encode() + body + after.encode()


def _signature(scheme: Scheme, key: str, content: bytes) -> str:
    if scheme.algorithm == ED25519:
        return ENCODINGS[scheme.encoding](private_key(key).sign(content))
    mac = _keyed(scheme.hmac_key, key, scheme.algorithm).copy()
    mac.update(content)
    return ENCODINGS[scheme.encoding](mac.digest())


# Setting a key up costs more than signing with it.
@lru_cache(maxsize=10_000)
def _keyed(read_key: Callable[[str], bytes], key: str, algorithm: str) -> hmac.HMAC:
    return hmac.new(read_key(key), digestmod=algorithm)


def _verifies(scheme: Scheme, headers: Mapping[str, str], body: bytes, key: str) -> bool:
    def header(name: str) -> str:
        return headers.get((scheme.prefixes[0] + name).lower(), "")

    pattern = re.escape(scheme.value).replace(re.escape(TIMESTAMP), "(?P<timestamp>[0-9]+)")
    found = re.fullmatch(
        pattern.replace(re.escape(SIGNATURE), "(?P<signatures>[ -~]+)"), header(scheme.header)
    )
    if not found:
        return False
    timestamp = found.groupdict().get("timestamp") or header(scheme.timestamp_header)
    if TIMESTAMP in scheme.content and not _is_recent(timestamp):
        return False
    usual_id = next((value for name, value in headers.items() if name.endswith("-event-id")), "")
    content = _content(scheme, header(scheme.id_header) or usual_id, timestamp, body)
    given = found["signatures"].split(scheme.separator) if scheme.separator else [found["signatures"]]
    return any(_matches(scheme, key, content, signature) for signature in given)


def _matches(scheme: Scheme, key: str, content: bytes, signature: str) -> bool:
    with suppress(ValueError, InvalidSignature):
        if scheme.algorithm != ED25519:
            return hmac.compare_digest(_signature(scheme, key, content), signature)
        public = Ed25519PublicKey.from_public_bytes(_decoded(key, PUBLIC_KEY_PREFIX))
        public.verify(base64.b64decode(signature), content)
        return True
    return False


def _is_recent(timestamp: str) -> bool:
    is_number = re.fullmatch("[0-9]{1,12}", timestamp)
    return bool(is_number) and abs(time.time() - int(timestamp)) <= TOLERANCE_SECONDS


def generate_secret() -> str:
    # 48 hex digits are valid base64 too, so one secret serves every scheme.
    return SECRET_PREFIX + randomness.token_hex(24)


def generate_private_key() -> str:
    return PRIVATE_KEY_PREFIX + ENCODINGS["base64"](Ed25519PrivateKey.generate().private_bytes_raw())


def standard_key(secret: str) -> bytes:
    if not (key := _decoded(secret, SECRET_PREFIX)):
        raise ValueError(f"must be {SECRET_PREFIX} followed by base64 to sign in the standard mode")
    return key


# Making one costs as much as a signature.
@lru_cache(maxsize=10_000)
def private_key(text: str) -> Ed25519PrivateKey:
    """Its 32 bytes, which may be followed by those of the public key, as libsodium writes it."""
    raw = _decoded(text, PRIVATE_KEY_PREFIX)
    if len(raw) in (32, 64):
        key = Ed25519PrivateKey.from_private_bytes(raw[:32])
        if raw[32:] in (b"", key.public_key().public_bytes_raw()):
            return key
    raise ValueError(f"must be {PRIVATE_KEY_PREFIX} followed by the base64 of an Ed25519 private key")


def public_key_of(private: str) -> str:
    return PUBLIC_KEY_PREFIX + ENCODINGS["base64"](private_key(private).public_key().public_bytes_raw())


def _decoded(text: str, prefix: str) -> bytes:
    """Empty unless it is that prefix and base64."""
    encoded = text.removeprefix(prefix).rstrip("=")
    with suppress(ValueError):
        if text.startswith(prefix):
            return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    return b""
