"""What schemas accept, and that no schema or data makes a check fetch, run on or crash."""

import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from openplatform.events import schemas
from openplatform.models import EventType, new_version
from tests.contract.checks import refusal
from tests.harness.api import data_of, unique
from webhooks.errors import Invalid

DRAFT_7 = "https://json-schema.org/draft-07/schema#"
ROOT = {"$ref": "#"}
TEXT = {"type": "string"}


@pytest.fixture
def stored(db):
    """Stores a schema unchecked, and returns a function that gives the refusal of some data, or None."""

    def store(schema):
        kind = EventType.objects.create(code=unique("kind"), schema=schema, schema_version=new_version())

        def check(data):
            text = data if isinstance(data, bytes) else json.dumps(data).encode()
            try:
                return schemas.check_data(kind.code, kind.schema_version, text)
            except Invalid as error:
                return str(error)

        return check

    return store


def chain(length, link, last):
    parts = {f"d{index}": link({"$ref": f"#/$defs/d{index + 1}"}) for index in range(length)}
    return {"$ref": "#/$defs/d0", "$defs": {**parts, f"d{length}": last}}


def nested(depth, inner=b"1"):
    return b"[" * depth + inner + b"]" * depth


def checkers():
    running = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in running if "schema_checker.py" in " ".join(child.cmdline())]


MULTIPLYING = chain(40, lambda inner: {"anyOf": [inner, inner]}, TEXT)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": r"^\s$"}, "\u00a0", "a"),
        ({"pattern": r"^\d$"}, "1", "٣"),
        ({"pattern": "^.{1,2000}$"}, "a" * 2000, "a" * 2001),
        ({"pattern": "^(a+)+$"}, "aa", "a" * 100 + "!"),
        ({"pattern": r"^[\w-\.]+@\p{L}{2}$"}, "a-b.c@éa", "a,b@éa"),
        ({"pattern": "^{a}$"}, "{a}", "a"),
        ({"pattern": "^[[:alpha:]]+$"}, "xyz", "a]"),
        ({"pattern": "(?s)^a.b$"}, "a\nb", "ab"),
        ({"patternProperties": {r"^[\w-.]+$": True}, "unevaluatedProperties": False}, {"a-": 1}, {"!": 1}),
        ({"$schema": DRAFT_7, "items": [TEXT], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"$schema": DRAFT_7, "format": "email", "contentEncoding": "base64", **TEXT}, "{", 1),
        ({"$schema": DRAFT_7, "contentMediaType": "application/json", **TEXT}, "{", 1),
        ({"prefixItems": [TEXT]}, ["a", 1], [1]),
        ({"$ref": "#/$defs/Page[é x]", "$defs": {"Page[é x]": TEXT}}, "a", 1),
        ({"$ref": "#/$defs/a%20b", "$defs": {"a b": TEXT}}, "a", 1),
        ({"multipleOf": 0.01}, 19.99, 19.991),
        ({"maximum": 10**30}, 10**30, 10**30 + 1),
        ({"const": 2**53 + 1}, 2**53 + 1, 2**53),
        ({"type": "number", "minimum": 0}, b"1e999999999", b"-1e999999999"),
        ({"minimum": 0}, 0, b"-1e" + b"9" * 30),
        ({"uniqueItems": True}, list(range(100_000)), [*range(100_000), 1.0]),
        ({"type": "array", "items": ROOT}, nested(128, b""), nested(128)),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_schema_is_read_as_its_author_meant(stored, schema, good, bad):
    schemas.checked_schema(schema)
    check = stored(schema)

    assert check(good) is None
    assert check(bad).startswith("data")
    assert "checking" not in check(bad)


def test_a_refusal_is_short_and_names_the_path_through_alternatives(stored):
    lines = {"type": "array", "items": {"properties": {"sku": {"maxLength": 3}}}}
    check = stored({"properties": {"lines": {"anyOf": [{"type": "null"}, lines]}}})

    message = check({"lines": [{}, {"sku": "x" * 100_000}]})

    assert message.startswith("data.lines[1].sku: ")
    assert "longer than 3" in message
    assert len(message) < 500


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"properties": {"a": {"type": "text"}}}, r"^schema\.properties\.a\.type: "),
        ({"pattern": "(?=a)"}, r"^schema\.pattern: "),
        ({"$ref": "#/$defs/missing"}, "missing"),
        ({"$schema": 7}, r"^schema\.\$schema: "),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "draft 3"),
        (chain(2, lambda inner: inner, {"$ref": "#/$defs/d1"}), "leads back to itself"),
        ({"maximum": float("nan")}, "^schema: .*float"),
        ({"const": "\0"}, "NUL"),
        (json.loads('{"not":' * 200 + "{}" + "}" * 200), "nested deeper"),
    ],
)
def test_a_bad_schema_is_refused_with_its_cause(schema, cause):
    with pytest.raises(Invalid, match=cause):
        schemas.checked_schema(schema)


def test_a_stored_schema_that_cannot_be_read_is_blamed_instead_of_the_data(stored):
    assert stored({"pattern": r"\Qa\E"})("a").startswith("data: cannot be checked, because of schema.pattern")


def test_nothing_is_fetched(stored, receiver, tmp_path):
    (file := tmp_path / "schema.json").write_text("{}")

    for address in (receiver.url(), file.as_uri()):
        for schema in ({"$ref": address}, {"$dynamicRef": f"{address}#a"}, {"$id": address, "$ref": "other"}):
            with pytest.raises(Invalid, match=r"^schema"):
                schemas.checked_schema(schema)
        assert "is not of type" in stored({"$schema": address, **TEXT})(1)
        assert "is not of type" in stored({"items": {"$id": "urn:a:b", "$schema": address, **TEXT}})([1])

    assert receiver.connections_made == 0


@pytest.mark.parametrize(
    ("schema", "data", "cause"),
    [
        (MULTIPLYING, 1, "checking takes too"),
        ({"anyOf": [{"type": "array", "items": ROOT}] * 2}, nested(100), "checking takes too"),
        ({"pattern": "a[ab]{50000}c"}, "".join(random.Random(1).choices("ab", k=200_000)), "takes too long"),
        # The spaces buy time, so that memory runs out first on a slow machine too.
        ({"anyOf": [TEXT] * 1000}, json.dumps([1] * 300_000).encode().ljust(2**23), "takes too much memory"),
        (chain(800, lambda inner: {"allOf": [inner]}, {"type": "array", "items": ROOT}), nested(127), "deep"),
    ],
    ids=["references", "depth of data", "long repeat", "collected errors", "native stack"],
)
def test_a_check_past_a_limit_is_refused_and_the_next_one_works(stored, schema, data, cause):
    assert cause in stored(schema)(data)
    assert stored(TEXT)("a") is None


def test_checks_at_the_same_time_get_their_own_answers_from_few_processes(stored):
    check = stored({"maximum": -1})
    check(0)

    with ThreadPoolExecutor(8) as threads:
        messages = list(threads.map(check, range(400)))

    assert [message.split()[1] for message in messages] == [str(number) for number in range(400)]
    assert 1 <= len(checkers()) <= schemas.CHECKERS


def test_a_checker_that_was_killed_is_replaced(stored):
    check = stored(TEXT)
    check("a")

    for checker in checkers():
        checker.kill()
        os.waitid(os.P_PID, checker.pid, os.WEXITED | os.WNOWAIT)

    assert check("a") is None


def test_a_forked_process_starts_its_own_checker(stored):
    check = stored(TEXT)
    check("a")

    if not (child := os.fork()):
        try:
            os._exit(0 if check("a") is None and checkers() else 1)
        finally:
            os._exit(2)

    assert os.waitpid(child, 0)[1] == 0


def test_the_service_answers_a_check_without_end_and_goes_on(api, app):
    code = unique("tree")
    api.define_event_type(code, schema=MULTIPLYING)

    def publish(data):
        return api.post("/api/events", {"type": code, "clientId": app.client_id, "data": data})

    assert refusal(publish(1)).startswith("data: checking takes too")
    with ThreadPoolExecutor(4) as threads:
        for reply in threads.map(publish, "abcdefgh"):
            data_of(reply, 202)
