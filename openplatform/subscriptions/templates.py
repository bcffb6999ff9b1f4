"""Body templates. One is split once into JSON text and placeholders, so a payload is never read as one."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from webhooks import exact_json, validation
from webhooks.errors import Invalid
from webhooks.json_input import why_unknown
from webhooks.transport.reply import Failure, Fault

LARGEST_TEMPLATE = 16 * 1024
LARGEST_BODY = 2 * 2**20
ROOTS = ("type", "eventId", "clientId", "occurredAt", "data", "scope")
PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}")

# Filters, calls and subscripts of other template languages would otherwise be paths that are always missing.
_STEP = re.compile(r"""[^|()\[\]"'\s]([^|()\[\]"']*[^|()\[\]"'\s])?""")


class Placeholder(NamedTuple):
    path: tuple[str, ...]
    # Inside a longer string, or a key.
    as_text: bool


Template = tuple[bytes | Placeholder, ...]


def checked_template(given: Any) -> Any:
    template = validation.exact_json_value(given)
    if len(exact_json.dumps(template).encode()) > LARGEST_TEMPLATE:
        raise ValueError(f"must be at most {LARGEST_TEMPLATE:,} bytes of JSON")
    compiled(template)
    return template


def compiled(template: Any) -> Template:
    parts: list[bytes | Placeholder] = []
    for part in _parts(template, ""):
        if isinstance(part, bytes) and parts and isinstance(parts[-1], bytes):
            parts[-1] += part
        else:
            parts.append(part)
    return tuple(parts)


def render(template: Template, envelope: bytes) -> bytes:
    opened = {(): exact_json.children(envelope)}
    pieces, size = [], 0
    for part in template:
        if isinstance(part, bytes):
            piece: bytes | msgspec.Raw = part
        else:
            raw = _find(part.path, opened) or b"null"
            piece = _as_text(bytes(raw)) if part.as_text else raw
        pieces.append(piece)
        if (size := size + len(piece)) > LARGEST_BODY:
            raise Failure(Fault.TOO_LARGE, f"Not sent: bodyTemplate makes more than {LARGEST_BODY:,} bytes")
    return b"".join(pieces)


def _find(path: tuple[str, ...], opened: dict[Any, Any]) -> msgspec.Raw | None:
    """`opened` keeps each container on the way, so that none is parsed twice."""
    for depth in range(1, len(path)):
        if path[:depth] not in opened:
            raw = exact_json.child(opened[path[: depth - 1]], path[depth - 1])
            if raw is None:
                return None
            opened[path[:depth]] = exact_json.children(raw)
    return exact_json.child(opened[path[:-1]], path[-1])


def _as_text(raw: bytes) -> bytes:
    if raw.startswith(b'"'):
        return raw[1:-1]
    return b"" if raw == b"null" else _escaped(raw.decode())


def _escaped(text: str) -> bytes:
    return msgspec.json.encode(text)[1:-1]


def _parts(value: Any, place: str) -> Iterator[bytes | Placeholder]:
    if isinstance(value, dict):
        yield b"{"
        for index, (key, member) in enumerate(value.items()):
            yield b"," if index else b""
            yield from _string_parts(key, f"{place}.{key[:100]}")
            yield b":"
            yield from _parts(member, f"{place}.{key[:100]}")
        yield b"}"
    elif isinstance(value, list):
        yield b"["
        for index, element in enumerate(value):
            yield b"," if index else b""
            yield from _parts(element, f"{place}[{index}]")
        yield b"]"
    elif not isinstance(value, str):
        yield exact_json.dumps(value).encode()
    elif whole := PLACEHOLDER.fullmatch(value):
        yield Placeholder(_path(whole[1], place), as_text=False)
    else:
        yield from _string_parts(value, place)


def _string_parts(text: str, place: str) -> Iterator[bytes | Placeholder]:
    yield b'"'
    for index, piece in enumerate(PLACEHOLDER.split(text)):
        if index % 2:
            yield Placeholder(_path(piece, place), as_text=True)
        elif "{{" in piece:
            raise Invalid("", f"{piece[piece.index('{{') :][:60]!r} is not closed with }}}}", path=place)
        else:
            yield _escaped(piece)
    yield b'"'


def _path(written: str, place: str) -> tuple[str, ...]:
    root, *steps = written.strip().split(".")
    if not all(map(_STEP.fullmatch, [root, *steps])):
        cause = "needs a dotted path, as in {{data.items.0.id}}"
    elif root not in ROOTS:
        cause = f"{why_unknown(root, ROOTS, 'path')} A payload's fields begin with data."
    elif steps and root not in ("data", "scope"):
        cause = f"{root} is text, and has no fields"
    else:
        return root, *steps
    raise Invalid("", "in {{" + written[:100] + "}}: " + cause, path=place)
