"""An endpoint's secrets, and their encrypted form.

That form is one Fernet token, or several with spaces between them. Replacing a secret that cannot be
decrypted adds a token and keeps the old one, so whatever else it held comes back if its key does.
A token that holds any of `_LABELLED` has their names before it, as in `auth,headers:gAAAA`, so that it is
known what a lost key took with it.
"""

import hashlib
from typing import Any, Self

import msgspec
from cryptography.fernet import InvalidToken

from webhooks.conf import conf, items, read
from webhooks.errors import Refusal

# What a stored credential reads back as.
MASK = "••••••••"
# What a receiver may insist on. The loss of a secret or a URL shows without a label.
_LABELLED = ("auth", "headers", "tls", "token")


class Undecryptable(Refusal):
    status = 503

    def __init__(self, what: str = "secret", remedy: str = "") -> None:
        super().__init__(
            f"The stored {what} cannot be decrypted with any key in WEBHOOK_ENCRYPTION_KEYS; "
            f"restore the key, or {remedy or f'set a new {what}'}"
        )


class Credentials(msgspec.Struct, frozen=True, omit_defaults=True):
    secret: str = ""
    previous_secret: str = ""
    previous_until: float = 0
    # For Ed25519. The previous one ends with the previous secret.
    private_key: str = ""
    previous_private_key: str = ""
    token: str = ""
    headers: dict[str, str] = {}
    # Its `type`, with a `username` and `password` or the fields of `transport.oauth.Grant`.
    auth: dict[str, str] = {}
    # The fields of `transport.tls.Identity`.
    tls: dict[str, str] = {}
    # Only where masking hides a part of it.
    url: str = ""
    # Not stored: which of `_LABELLED` cannot be decrypted, and have not been given again or removed since.
    lost: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "Credentials(...)"

    def whole(self) -> Self:
        """Nothing may be sent or exported without what is lost."""
        if self.lost:
            raise Undecryptable(" and ".join(self.lost), "give again or remove what is named")
        return self

    def signing_secrets(self, now: float) -> list[str]:
        """The newest is last."""
        return [self.previous_secret, self.secret] if now < self.previous_until else [self.secret]

    def private_keys(self, now: float) -> list[str]:
        overlaps = self.previous_private_key and now < self.previous_until
        return [self.previous_private_key, self.private_key] if overlaps else [self.private_key]

    def never_logged(self) -> tuple[str, ...]:
        values = (self.secret, self.previous_secret, self.token, *self.headers.values())
        return tuple(value for value in values if value)


def unseal(sealed: str) -> Credentials:
    fields, unreadable = _open(sealed)
    if _newest_is_among(unreadable, sealed):
        raise Undecryptable
    labels = {name for token in unreadable for name in token.rpartition(":")[0].split(",")}
    lost = tuple(name for name in _LABELLED if name in labels and name not in fields)
    return Credentials(**fields, lost=lost)


def reseal(sealed: str, **changes: Any) -> str:
    """Under the newest key. What cannot be decrypted gives way only to a new secret, or a request that should
    be signed could go out unsigned."""
    fields, unreadable = _open(sealed)
    if _newest_is_among(unreadable, sealed) and not changes.get("secret"):
        raise Undecryptable
    fields |= changes
    if not unreadable and not any(fields.values()):
        return ""
    label = ",".join(filter(fields.get, _LABELLED))
    token = conf().cipher.encrypt(msgspec.json.encode(fields)).decode()
    return " ".join([*unreadable, f"{label}:{token}" if label else token])


def key_ids() -> list[str]:
    """Names for the keys, newest first, that say nothing of them."""
    keys = read("WEBHOOK_ENCRYPTION_KEYS", items, "")
    return [hashlib.sha256(key.encode()).hexdigest()[:8] for key in keys]


def _open(sealed: str) -> tuple[dict[str, Any], list[str]]:
    fields: dict[str, Any] = {}
    unreadable = []
    for token in sealed.split():
        try:
            fields |= msgspec.json.decode(conf().cipher.decrypt(token.rpartition(":")[2]))
        except InvalidToken:
            unreadable.append(token)
    return fields, unreadable


def _newest_is_among(tokens: list[str], sealed: str) -> bool:
    return bool(tokens) and sealed.endswith(tokens[-1])
