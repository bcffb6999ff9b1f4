"""The program that runs jsonschema-rs for `schemas`. The kernel ends it when a check passes a limit."""

import json
import math
import pickle
import re
import resource
import signal
import sys
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, reduce
from operator import getitem
from typing import Any
from urllib.parse import quote

import jsonschema_rs
import msgspec

CPU_SECONDS = 1
CPU_SECONDS_A_MIB = 2
MEMORY_BYTES = 2**30
LONGEST_MESSAGE = 300

# The library would read a float's infinity as null.
_DATA = msgspec.json.Decoder(float_hook=lambda text: n if math.isfinite(n := float(text)) else Decimal(text))
# Matches every escape, and captures a `-` or `{` that can only stand for itself, as in [\w-.] or ^{a}$.
_LITERAL = re.compile(r"(\\[dswDSW])(-)|\\[pPux]\{|\\.|()(\{)(?!\d+,?\d*\})")
# POSIX classes and the `s` flag, which the engine knows but its translation of ECMA-262 would misread.
_NOT_ECMA = re.compile(r"\[:\^?[a-z]{4,6}:\]|\(\?[im]*s[im]*[:)]")


class _Unchecked:
    """A keyword that only annotates."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None: ...
    def validate(self, instance: Any) -> None: ...


def find_fault(schema: str, data: bytes | None) -> tuple[str, str] | None:
    """The path and cause of a fault in the data or, given none, in the schema. None if there is no fault."""
    validator = None
    try:
        validator = _validator(schema)
        if data is None:
            _refuse_loops(schema)
        # Explaining costs far more than deciding.
        elif not validator.is_valid(value := _DATA.decode(data)):
            validator.validate(value)
    except (ValueError, msgspec.DecodeError, jsonschema_rs.ReferencingError) as error:
        path, cause = _describe(error)
        if data and not validator:
            return "", f"cannot be checked, because of schema{path}: {cause}"
        return path, cause
    except ArithmeticError:
        return "", "a number is out of range"
    return None


@lru_cache(maxsize=256)
def _validator(text: str) -> jsonschema_rs.Validator:
    schema = json.loads(text, object_hook=_strictly_spelled)
    try:
        draft = jsonschema_rs.validator_cls_for(schema)
    except jsonschema_rs.ReferencingError:
        if "json-schema.org/draft-03" in text:
            raise ValueError("draft 3 is not supported; use draft 4 or later") from None
        draft = jsonschema_rs.Draft202012Validator
    return draft(
        schema,
        offline=True,
        validate_formats=False,
        keywords={"contentEncoding": _Unchecked, "contentMediaType": _Unchecked},
        pattern_options=jsonschema_rs.RegexOptions(syntax="engine" if _NOT_ECMA.search(text) else "ecma262"),
    )


def _refuse_loops(text: str) -> None:
    """The library would let any data through a `$ref` that leads only to itself."""
    parts: list[dict[str, Any]] = []
    root = json.loads(text, object_hook=lambda part: parts.append(part) or part)  # type: ignore[func-returns-value]
    for part in parts:
        followed = set()
        # It ends at anything but a pointer to another `$ref`.
        with suppress(LookupError, TypeError, AttributeError):
            while (steps := part["$ref"].split("/"))[0] == "#" and (part is root or "$id" not in part):
                if id(part) in followed:
                    raise ValueError(f"$ref {part['$ref']!r} leads back to itself")
                followed.add(id(part))
                part = reduce(getitem, steps[1:], root)


def _strictly_spelled(part: dict[str, Any]) -> dict[str, Any]:
    """Adds the escapes that people and schema generators leave out, and the library insists on."""
    for name, value in part.items():
        if name in ("$ref", "$id") and isinstance(value, str):
            part[name] = quote(value, safe="%#/:?@!$&'()*+,;=")
        elif name == "pattern" and isinstance(value, str):
            part[name] = _escaped(value)
        elif name == "patternProperties" and isinstance(value, dict):
            part[name] = {_escaped(pattern): inner for pattern, inner in value.items()}
    return part


def _escaped(pattern: str) -> str:
    return _LITERAL.sub(lambda found: found.expand(r"\1\3\\\2\4") if found.lastindex else found[0], pattern)


def _describe(error: Exception) -> tuple[str, str]:
    path, message = "", str(error)
    if isinstance(error, jsonschema_rs.ValidationError):
        error = _deepest(error)
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path)
        message = error.message
    # The message begins with the value, which may be huge, and ends with the rule.
    if len(message) > LONGEST_MESSAGE:
        message = f"{message[: LONGEST_MESSAGE // 2]} ... {message[-LONGEST_MESSAGE // 2 :]}"
    return path[:LONGEST_MESSAGE], message


def _deepest(error: jsonschema_rs.ValidationError) -> jsonschema_rs.ValidationError:
    """Of alternatives that all failed, the one that got furthest is most likely the one meant."""
    inner = [_deepest(each) for branch in getattr(error.kind, "context", ()) for each in branch]
    return max([error, *inner], key=lambda each: len(each.instance_path))


def main() -> None:
    for fatal in (signal.SIGPROF, signal.SIGPIPE):
        signal.signal(fatal, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Refused where a lower limit is already set, and on macOS.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        schema, data = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS + CPU_SECONDS_A_MIB * len(data or b"") / 2**20)
        try:
            fault = find_fault(schema, data)
        except (MemoryError, RecursionError) as error:
            # As native code would end.
            signal.raise_signal(signal.SIGABRT if isinstance(error, MemoryError) else signal.SIGSEGV)
        signal.setitimer(signal.ITIMER_PROF, 0)
        pickle.dump(fault, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
