"""Reads the lines of a set-up."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import IO, Any, NamedTuple

from openplatform.api.accounts import AppSerializer
from openplatform.api.event_types import EventTypeSerializer
from openplatform.api.subscription_fields import NewSubscriptionSerializer
from webhooks import exact_json, json_input, validation
from webhooks.api.fields import Body
from webhooks.errors import Invalid, Refusal
from webhooks.wording import camel_case

TYPE, APP, SUBSCRIPTION = KINDS = ("eventType", "app", "subscription")
LONGEST_LINE = 2**20


class BadLine(Exception):
    pass


class Line(NamedTuple):
    number: int
    arguments: dict[str, Any]


@contextmanager
def at_line(number: int) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise BadLine(f"line {number}: {refusal.worded(camel_case)}") from None


def of_kind(file: IO[str], kind: str) -> Iterator[Line]:
    """From the file's start. Its fields are named as arguments, and have not passed their rules yet."""
    bodies: dict[str, Body] = {
        TYPE: EventTypeSerializer(partial=True),
        APP: AppSerializer(partial=True),
        SUBSCRIPTION: NewSubscriptionSerializer(partial=True),
    }
    file.seek(0)
    for number in count(1):
        if not (text := file.readline(LONGEST_LINE + 1)):
            return
        with at_line(number):
            fields = _fields(text)
            if fields and fields.pop("kind") == kind:
                json_input.check_depth(text.encode(), name="")
                code = {"code": fields.pop("code", None)} if kind == TYPE else {}
                yield Line(number, bodies[kind].arguments(fields) | code)


def _fields(text: str) -> dict[str, Any]:
    if len(text) > LONGEST_LINE:
        raise Invalid("", f"longer than {LONGEST_LINE:,} characters; put each object on a line of its own")
    # Files that were joined may each have had a byte order mark.
    text = json_input.text_of(text.encode(errors="surrogateescape"), name="").strip()
    if not text:
        return {}
    if text in ("{", "[") or text.startswith("[{"):
        raise Invalid("", "expected JSON Lines: one whole object on each line, and no list around them")
    fields = validation.apply(validation.mapping, json_input.decode(exact_json.DECODER, text, name=""), "")
    validation.apply(validation.one_of(KINDS), fields.get("kind"), "kind")
    return dict(fields)
