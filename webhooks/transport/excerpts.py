"""Turns what a receiver sent into text that is safe to store: bounded, valid and free of credentials."""

import html
import json
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from webhooks.transport.decoding import UTF_8
from webhooks.transport.reply import EXCERPT_BYTES
from webhooks.transport.urls import MASK

# Anything shorter is no secret, and would match all over the text.
SHORTEST_HIDDEN = 4


def excerpt(data: bytes, hidden: tuple[str, ...], *, complete: bool = True, codec: str = UTF_8) -> str:
    """`complete` is false if the receiver had more to say, so that an echo may have been cut short."""
    cut_short = not complete or len(data) > EXCERPT_BYTES
    # Masked before decoding too, as the wrong codec would disguise an echo without destroying it.
    data = _masked(data[:EXCERPT_BYTES], hidden, cut_short)
    if codec != UTF_8:
        text = data.decode(codec, errors="replace")
        if cut_short:
            text = text.removesuffix("\ufffd")  # Half a character would hide that an echo ends the text.
        data = _masked(text.encode(errors="replace"), hidden, cut_short)
    text = data.decode(errors="replace").replace("\0", "\ufffd")
    # Masks and replacement characters can be longer than what they stand for.
    return text.encode()[:EXCERPT_BYTES].decode(errors="ignore")


def _masked(data: bytes, hidden: tuple[str, ...], cut_short: bool) -> bytes:
    if not hidden:
        return data
    # Find every echo before masking any: one credential may overlap or contain another.
    pieces: list[bytes] = []
    shown_from = 0
    for start, end in sorted(_echoes(data, _spellings(hidden), cut_short)):
        if start > shown_from or not pieces:
            pieces += [data[shown_from:start], MASK.encode()]
        shown_from = max(shown_from, end)
    return b"".join(pieces) + data[shown_from:]


def _echoes(data: bytes, spellings: tuple[bytes, ...], cut_short: bool) -> Iterator[tuple[int, int]]:
    for spelling in spellings:
        start = data.find(spelling)
        while start >= 0:
            yield start, start + len(spelling)
            start = data.find(spelling, start + len(spelling))
        if cut_short:
            opening = spelling[:SHORTEST_HIDDEN]
            start = data.find(opening, max(0, len(data) - len(spelling)))
            while start >= 0 and not spelling.startswith(data[start:]):
                start = data.find(opening, start + 1)
            if start >= 0:
                yield start, len(data)


@lru_cache(maxsize=1024)
def _spellings(hidden: tuple[str, ...]) -> tuple[bytes, ...]:
    """The credentials as a receiver may echo them: raw, or decoded, or escaped for JSON, HTML or a URL."""
    values: set[str] = set()
    for value in hidden:
        after_scheme = value.partition(" ")[2]  # The token of "Bearer token".
        values.update((value, after_scheme, unquote(value), unquote_plus(value)))
    spellings: set[str] = set()
    for value in values:
        if len(value) >= SHORTEST_HIDDEN:
            in_json = json.dumps(value)[1:-1]
            in_url = (quote(value, safe="", errors="replace"), quote_plus(value, errors="replace"))
            spellings.update((value, in_json, in_json.replace("/", "\\/"), html.escape(value), *in_url))
    return tuple(spelling.encode(errors="replace") for spelling in spellings)
