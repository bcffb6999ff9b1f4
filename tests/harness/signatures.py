"""A receiver's check of a `t=...,v1=...` signature, which shares no code with the sender."""

import hmac


def is_signed(header: str, body: bytes, secret: str) -> bool:
    fields = [field.partition("=") for field in header.split(",")]
    timestamp = next((value for name, _, value in fields if name == "t"), "")
    expected = hmac.new(secret.encode(), f"{timestamp}.".encode() + body, "sha256").hexdigest()
    return ("v1", "=", expected) in fields
