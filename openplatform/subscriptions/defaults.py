"""OPEN_WEBHOOK_SUBSCRIPTION_DEFAULTS: the fields of new subscriptions that don't give their own."""

from collections.abc import Mapping
from typing import Any

from openplatform.models import Subscription
from openplatform.subscriptions import receivers, rules
from webhooks import exact_json, json_input, validation
from webhooks.conf import read
from webhooks.errors import Invalid
from webhooks.wording import camel_case, snake_case

SETTING = "OPEN_WEBHOOK_SUBSCRIPTION_DEFAULTS"


def subscription_defaults() -> dict[str, Any]:
    """As arguments, which have not passed their rules yet."""
    return {"sign_mode": Subscription.SignMode.HMAC.value} | read(SETTING, _arguments, {})


def with_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """A default gives way where it doesn't suit what is given."""
    defaults = subscription_defaults()
    if any(given.get(name) for name in ("url", *rules.ONLY_FOR_PUSH)):
        defaults.pop("transport", None)
    taken = _headers_set_by(given)
    if "authorization" in taken:
        defaults.pop("auth", None)
    if headers := defaults.get("headers"):
        defaults["headers"] = {
            name: one for name, one in headers.items() if name.strip().lower() not in taken
        }
    merged = defaults | dict(given)
    unsuited = [*rules.ONLY_FOR_PUSH] if merged.get("transport") == rules.PULL else ["idle_seconds"]
    if merged["sign_mode"] != Subscription.SignMode.CUSTOM:
        unsuited.append("signature")
    url = merged.get("url")
    if not (isinstance(url, str) and url.strip().lower().startswith("https:")):
        unsuited.append("tls")
    return {name: value for name, value in merged.items() if name in given or name not in unsuited}


def check_defaults() -> None:
    read(SETTING, _check, {})


def _headers_set_by(fields: Mapping[str, Any]) -> list[str]:
    """In lower case. The fields need not have passed their rules."""
    headers, signature = fields.get("headers"), fields.get("signature")
    names = [*headers] if isinstance(headers, Mapping) else []
    if isinstance(signature, Mapping):
        names += map(signature.get, ("header", "timestamp_header", "timestampHeader"))
    if fields.get("auth"):
        names.append("Authorization")
    return [name.strip().lower() for name in names if isinstance(name, str)]


def _arguments(setting: Any) -> dict[str, Any]:
    fields = json_input.decode(exact_json.DECODER, setting, name="") if isinstance(setting, str) else setting
    return {snake_case(name): value for name, value in validation.mapping(fields).items()}


def _check(setting: Any) -> None:
    members = {
        name: rule for name, rule in rules.FIELDS.items() if name not in ("name", "url", "external_id")
    }
    try:
        fields = validation.object_of(members)(
            {camel_case(name): one for name, one in _arguments(setting).items()}
        )
        rules.unmasked_headers(fields.get("headers", {}), {})
        receivers.unmasked_tls(fields.get("tls", {}), {})
    except Invalid as refusal:
        raise ValueError(refusal.worded(camel_case).removeprefix(".")) from None
    if fields.get("sign_mode") == Subscription.SignMode.CUSTOM and not fields.get("signature"):
        raise ValueError("the signMode custom needs a signature")
    if len(names := _headers_set_by(fields)) > len(set(names)):
        raise ValueError(f"the header {max(names, key=names.count)} is set twice")
