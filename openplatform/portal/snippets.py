"""Code that verifies an endpoint's signatures, written from its scheme."""

import hashlib
import json
import re
from typing import Any

from django.template.loader import render_to_string

from openplatform.models import Subscription
from openplatform.subscriptions.profile import scheme_of
from webhooks.conf import conf
from webhooks.transport import signing
from webhooks.transport.signing import BODY, ED25519, EVENT_ID, SIGNATURE, TIMESTAMP, Scheme

LANGUAGES = {"Python": "py", "JavaScript": "js", "Go": "go"}
_PLACEHOLDERS = re.compile(r"(\{\{\w+\}\})")
_VARIABLES = {TIMESTAMP: "timestamp", EVENT_ID: "id"}


def for_endpoint(subscription: Subscription) -> dict[str, str]:
    """By language. Empty where nothing is signed."""
    scheme = scheme_of(subscription.sign_mode, subscription.signature)
    if scheme is None:
        return {}
    facts = _facts(scheme)
    return {
        name: render_to_string(f"hooklane/portal/verify.{suffix}.txt", facts).strip()
        for name, suffix in LANGUAGES.items()
    }


def _facts(scheme: Scheme) -> dict[str, Any]:
    """Each text is written as an expression that all three languages read alike."""

    def header(name: str) -> str:
        return name and _literal((scheme.prefixes[0] + name).lower())

    size = 64 if scheme.algorithm == ED25519 else hashlib.new(scheme.algorithm).digest_size
    length = len(signing.ENCODINGS[scheme.encoding](bytes(size)))
    characters = "0-9a-f" if scheme.encoding == "hex" else "A-Za-z0-9+/="
    before, _, after = scheme.content.partition(BODY)
    return {
        "header": header(scheme.header),
        "pattern": _literal(f"{_text_before(SIGNATURE, scheme.value)}([{characters}]{{{length}}})"),
        "is_timed": TIMESTAMP in scheme.content,
        "timestamp_header": header(scheme.timestamp_header),
        "timestamp_pattern": _literal(f"{_text_before(TIMESTAMP, scheme.value) or '^'}([0-9]+)"),
        "id_header": EVENT_ID in scheme.content
        and (header(scheme.id_header) or header(f"{conf().app_header_prefix}-Event-Id")),
        "before": _expression(before),
        "after": _expression(after),
        "algorithm": scheme.algorithm,
        "encoding": scheme.encoding,
        "is_standard": scheme.hmac_key is signing.standard_key,
    }


def _text_before(placeholder: str, value: str) -> str:
    """As a pattern. Of a list, only the item's own name, so that each item is found."""
    text = _PLACEHOLDERS.split(value.partition(placeholder)[0])[-1]
    name = re.search(r"\w+[=,]$", text)
    return re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", name[0] if name else text)


def _expression(content: str) -> str:
    return " + ".join(_VARIABLES.get(part) or _literal(part) for part in _PLACEHOLDERS.split(content) if part)


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
