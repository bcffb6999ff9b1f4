"""An endpoint's secrets, and their encrypted form."""

import msgspec
from cryptography.fernet import InvalidToken

from webhooks.conf import conf


class Undecryptable(Exception):
    def __init__(self) -> None:
        super().__init__("The stored secrets cannot be decrypted with any key in WEBHOOK_ENCRYPTION_KEYS")


class Credentials(msgspec.Struct, frozen=True, omit_defaults=True):
    secret: str = ""
    previous_secret: str = ""
    previous_until: float = 0
    token: str = ""
    headers: dict[str, str] = {}

    def __repr__(self) -> str:
        return "Credentials(...)"

    def signing_secrets(self, now: float) -> list[str]:
        """The newest is last."""
        return [self.previous_secret, self.secret] if now < self.previous_until else [self.secret]

    def never_logged(self) -> tuple[str, ...]:
        values = (self.secret, self.previous_secret, self.token, *self.headers.values())
        return tuple(value for value in values if value)


def seal(credentials: Credentials) -> str:
    return conf().cipher.encrypt(msgspec.json.encode(credentials)).decode()


def unseal(sealed: str) -> Credentials:
    if not sealed:
        return Credentials()
    try:
        return msgspec.json.decode(conf().cipher.decrypt(sealed), type=Credentials)
    except InvalidToken:
        raise Undecryptable from None
