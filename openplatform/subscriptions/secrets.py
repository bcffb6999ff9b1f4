"""What a subscription signs with: a secret, and in the ed25519 mode a private key that changes with it."""

from openplatform.models import Subscription
from openplatform.subscriptions.profile import scheme_of
from webhooks.credentials import Credentials, Undecryptable
from webhooks.db import clock
from webhooks.errors import Invalid
from webhooks.transport import signing
from webhooks.validation import apply, naming

Mode = Subscription.SignMode


def keys_for(sign_mode: str, secret: str) -> dict[str, str]:
    """Fields of `Credentials`. A caller brings its own private key as the secret, and never gets it back."""
    if sign_mode == Mode.STANDARD:
        apply(signing.standard_key, secret, "secret")
    if sign_mode != Mode.ED25519:
        return {"secret": secret, "private_key": ""}
    if not secret.startswith(signing.PRIVATE_KEY_PREFIX):
        return {"secret": secret, "private_key": signing.generate_private_key()}
    apply(signing.private_key, secret, "secret")
    return {"secret": signing.generate_secret(), "private_key": secret}


def is_in_use(secret: str, sign_mode: str, current: Credentials) -> bool:
    is_a_key = sign_mode == Mode.ED25519 and secret.startswith(signing.PRIVATE_KEY_PREFIX)
    return secret == (current.private_key if is_a_key else current.secret)


def keys_on_turning_to(sign_mode: str, current: Credentials) -> dict[str, str]:
    if sign_mode == Mode.STANDARD:
        for secret in current.signing_secrets(clock.unix_time()):
            with naming("sign_mode", prefix="the current secret: "):
                signing.standard_key(secret)
    if sign_mode == Mode.ED25519 and not current.private_key:
        return {"private_key": signing.generate_private_key()}
    return {}


def rotate(subscription: Subscription, secret: str, overlap_seconds: int) -> None:
    """It doesn't save."""
    new, now = keys_for(subscription.sign_mode, secret), clock.unix_time()
    previous = _overlapping(subscription, new, now) if overlap_seconds else {}
    subscription.change_credentials(
        **new,
        previous_secret=previous.get("secret", ""),
        previous_private_key=previous.get("private_key", ""),
        previous_until=now + overlap_seconds if previous else 0,
    )


def why_no_overlap(subscription: Subscription) -> str:
    """Empty if it can sign with two secrets."""
    scheme = scheme_of(subscription.sign_mode, subscription.signature)
    if scheme and not scheme.separator:
        return f"{scheme.header} has room for one signature only"
    try:
        _ = subscription.credentials
    except Undecryptable:
        return "the old secret cannot be decrypted"
    return ""


def _overlapping(subscription: Subscription, new: dict[str, str], now: float) -> dict[str, str]:
    if cause := why_no_overlap(subscription):
        raise Invalid("overlap_seconds", f"{cause}, so leave this out")
    old = subscription.credentials
    signer = "private_key" if new["private_key"] else "secret"
    previous = {"secret": old.secret, "private_key": old.private_key}
    # A call that is repeated with the same secret must not cut short the overlap that it began.
    if previous[signer] == new[signer]:
        previous = {"secret": old.signing_secrets(now)[0], "private_key": old.private_keys(now)[0]}
    return {} if previous[signer] == new[signer] else previous
