"""Checks on what both contracts let a caller set on an endpoint."""

from collections.abc import Iterator
from contextlib import contextmanager

from webhooks import json_input
from webhooks.db.connections import release_connection
from webhooks.errors import Invalid
from webhooks.transport.guard import check_url
from webhooks.transport.urls import clean_url

SECRET_LENGTHS = range(16, 257)


@contextmanager
def naming(field: str, *, prefix: str = "") -> Iterator[None]:
    """Turns a ValueError into a refusal that names the field."""
    try:
        yield
    except ValueError as error:
        raise Invalid(field, f"{prefix}{error}") from None


def checked_url(text: str) -> str:
    """It may wait for DNS, so call it outside a transaction."""
    release_connection()
    with naming("url"):
        url = clean_url(text)
        check_url(url)
    return url


def checked_secret(secret: str) -> str:
    json_input.check_text(secret, name="secret")
    if len(secret) not in SECRET_LENGTHS:
        raise Invalid("secret", f"must be {SECRET_LENGTHS[0]} to {SECRET_LENGTHS[-1]} characters long")
    if secret != secret.strip():
        # Trimming it would sign with a key that the receiver may not have.
        raise Invalid("secret", "must not begin or end with a space or a line break")
    return secret
