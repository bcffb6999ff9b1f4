"""HMAC-SHA256 signatures, in the `t=...,v1=...` form and in that of Standard Webhooks."""

import base64
import hmac
import re
import secrets as randomness
import time
from collections.abc import Mapping, Sequence

SECRET_PREFIX = "whsec_"
TOLERANCE_SECONDS = 300

_TIMESTAMP = re.compile(r"[0-9]{1,12}")


def generate_secret() -> str:
    # 48 hex digits are valid base64 too, so one secret serves both forms.
    return SECRET_PREFIX + randomness.token_hex(24)


def timestamped_signature(secrets: Sequence[str], timestamp: int, body: bytes) -> str:
    signed = b"%d.%b" % (timestamp, body)
    signature = f"t={timestamp}"
    for secret in secrets:
        signature += ",v1=" + hmac.digest(secret.encode(), signed, "sha256").hex()
    return signature


def standard_key(secret: str) -> bytes:
    problem = f"must be {SECRET_PREFIX} followed by base64 to sign in the standard mode"
    encoded = secret.removeprefix(SECRET_PREFIX).rstrip("=")
    if not secret.startswith(SECRET_PREFIX) or not encoded:
        raise ValueError(problem)
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        raise ValueError(problem) from None


def standard_signature(secrets: Sequence[str], message_id: str, timestamp: int, body: bytes) -> str:
    signed = b"%b.%d.%b" % (message_id.encode(), timestamp, body)
    digests = (hmac.digest(standard_key(secret), signed, "sha256") for secret in secrets)
    return " ".join("v1," + base64.b64encode(digest).decode() for digest in digests)


def verify(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    """Whether the request was signed with this secret, in either form, within five minutes of now."""
    lowered = {name.lower(): value for name, value in headers.items()}
    return _verify_standard(lowered, body, secret) or any(
        _verify_timestamped(value, body, secret)
        for name, value in lowered.items()
        if name.endswith("-signature")
    )


def _verify_timestamped(header: str, body: bytes, secret: str) -> bool:
    parts = [part.strip() for part in header.split(",")]
    timestamp = next((part.removeprefix("t=") for part in parts if part.startswith("t=")), "")
    if not _is_recent(timestamp):
        return False
    expected = timestamped_signature([secret], int(timestamp), body).partition(",")[2]
    return _is_among(expected, parts)


def _verify_standard(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    timestamp = headers.get("webhook-timestamp", "")
    if not _is_recent(timestamp):
        return False
    try:
        expected = standard_signature([secret], headers.get("webhook-id", ""), int(timestamp), body)
    except ValueError:
        return False
    return _is_among(expected, headers.get("webhook-signature", "").split())


def _is_recent(timestamp: str) -> bool:
    return bool(_TIMESTAMP.fullmatch(timestamp)) and abs(time.time() - int(timestamp)) <= TOLERANCE_SECONDS


def _is_among(expected: str, given: list[str]) -> bool:
    return any(text.isascii() and hmac.compare_digest(expected, text) for text in given)
