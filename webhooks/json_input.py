"""Reads JSON that users send, and says plainly what is wrong with it."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import accumulate
from typing import Any, cast

import msgspec

from webhooks.errors import Invalid, InvalidJson, Unknown

MAX_DEPTH = 128
LONGEST_CAUSE = 300

_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_STEP = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_WHERE = re.compile(r"(?P<cause>.*) - at `\$\.?(?P<field>.*)`", re.DOTALL)
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_BYTE = re.compile(r"\(byte (\d+)\)")
_SURROGATE_PAIR = re.compile(rb"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_LONE_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")


def text_of(raw: bytes, *, name: str = "body") -> str:
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        if raw.startswith(b"\x1f\x8b"):
            raise InvalidJson(name, "looks gzipped, which needs Content-Encoding: gzip") from None
        raise InvalidJson(name, f"not valid UTF-8 at byte {error.start}; save or send it as UTF-8") from None


def decode(decoder: msgspec.json.Decoder[Any], text: str | bytes | msgspec.Raw, *, name: str = "body") -> Any:
    try:
        return decoder.decode(text)
    except msgspec.ValidationError as error:
        if extra := _UNKNOWN.fullmatch(str(error)):
            raise Unknown(extra[1][:100], why_unknown(extra[1], _arguments(decoder))) from None
        where = _WHERE.fullmatch(str(error))
        # msgspec doesn't name the keys of an object that has no declared fields.
        field = _arguments(decoder).get(where["field"], name) if where else name
        raise Invalid(field, (where["cause"] if where else str(error))[:LONGEST_CAUSE]) from None
    except msgspec.DecodeError as error:
        raise InvalidJson(
            name, _cause(text.encode() if isinstance(text, str) else bytes(text), error)
        ) from None
    except RecursionError:
        raise too_deep(name) from None


def _arguments(decoder: msgspec.json.Decoder[Any]) -> dict[str, str]:
    """The Python names of its fields, by their names in JSON."""
    if not isinstance(decoder.type, msgspec.StructMeta):
        return {}
    return {field.encode_name: field.name for field in msgspec.structs.fields(cast(Any, decoder.type))}


def _cause(text: bytes, error: msgspec.DecodeError) -> str:
    if not text.strip():
        return "empty, where JSON was expected"
    # msgspec may report these two as a truncation or a bad character.
    if b"\0" in text[:4]:
        return "looks like UTF-16; send UTF-8"
    if half := _LONE_SURROGATE.search(_SURROGATE_PAIR.sub(b"", text.replace(b"\\\\", b""))):
        return f"{half[0].decode()} is a lone surrogate, half of a character"
    place = _BYTE.search(str(error))
    if place and text.startswith((b"NaN", b"Infinity"), int(place[1])):
        return f"{error}; JSON has no NaN or Infinity, so send null or a string"
    return str(error)


def closest(name: str, known: Iterable[str]) -> str | None:
    by_lower_case = {one.lower(): one for one in known}
    found = get_close_matches(name[:128].lower(), by_lower_case, n=1, cutoff=0)
    return by_lower_case[found[0]] if found else None


def why_unknown(name: str, known: Iterable[str], kind: str = "field") -> str:
    meant = closest(name, known)
    return f"unknown {kind}; did you mean {meant}?" if meant else f"unknown {kind}; this call takes none"


def check_depth(valid_json: bytes, *, name: str) -> None:
    if valid_json.count(b"[") + valid_json.count(b"{") <= MAX_DEPTH:
        return
    outside_strings = valid_json.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2]
    brackets = b"".join(outside_strings).translate(None, _NOT_BRACKETS)
    if max(accumulate(map(_STEP.__getitem__, brackets)), default=0) > MAX_DEPTH:
        raise too_deep(name)


def too_deep(name: str) -> Invalid:
    return Invalid(name, f"nested deeper than {MAX_DEPTH} levels")


def check_text(value: Any, *, name: str, path: str = "") -> None:
    """Refuses what no database can store, anywhere in a JSON value."""
    if isinstance(value, str):
        if re.search("[\0\ud800-\udfff]", value):
            raise Invalid(
                name or ("" if path else "body"), "must not contain NUL or a lone surrogate", path=path
            )
    elif isinstance(value, dict):
        for key, item in value.items():
            check_text(key, name=name, path=path)
            check_text(item, name=name, path=f"{path}.{key}" if name or path else key)
    elif isinstance(value, list):
        for item in value:
            check_text(item, name=name, path=path)
