"""What a filter matches. The index is compared with a plain reading of the docs."""

import json
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from openplatform.events.filters import index
from openplatform.events.filters.index import FilterIndex
from openplatform.events.filters.rule import checked_filter
from webhooks import exact_json, validation
from webhooks.errors import Invalid


def matches(written, data):
    conditions = checked_filter(exact_json.DECODER.decode(written))
    return FilterIndex([(conditions, "it")]).passed_by(data.encode()) == ["it"]


@pytest.mark.parametrize(
    ("written", "yes", "no"),
    [
        ('{"tags": "vip"}', '{"tags": ["new", ["vip"]]}', '{"tags": ["new", {"a": "vip"}]}'),
        ('{"items.sku": [1, 2]}', '{"items": [{"sku": 3}, {"sku": 2.0}]}', '{"items": [{"sku": "1"}, 1]}'),
        ('{"items.0.sku": 1}', '{"items": [{"sku": 1}]}', '{"items": [{"sku": 2}, {"sku": 1}]}'),
        ('{"c.0": 9}', '{"c": [[1, 9], [3, 4]]}', '{"c": [[1, 2], [9, 4]]}'),
        ('{"n": 1}', '{"n": 1e0}', '{"n": true}'),
        ('{"n": 9007199254740993}', '{"n": 9007199254740993.0}', '{"n": 9007199254740992}'),
        ('{"n": 0.10000000000000000001}', '{"n": 0.10000000000000000001}', '{"n": 0.1}'),
        ('{"n": {"$gt": 1e400}}', '{"n": 1.1e400}', '{"n": 1%s}' % ("0" * 400)),
        ('{"n": {"$gte": 100}}', '{"n": 100}', '{"n": "200"}'),
        ('{"n": {"$gt": 1, "$lt": 5}}', '{"n": [0, 3]}', '{"n": [0, 10]}'),
        ('{"at": {"$lte": "2027-01-04"}}', '{"at": "2026-12-31"}', '{"at": 5}'),
        ('{"s": {"$ne": "a"}}', '{"s": null}', "{}"),
        ('{"s": {"$ne": ["a", "b"]}}', '{"s": ["a", "c"]}', '{"s": ["a", "b"]}'),
        ('{"s": {"$exists": true}}', '{"s": []}', '{"t": 1}'),
        ('{"s": {"$exists": false}}', "7", '{"s": null}'),
        ('{"s": {"$prefix": "ab"}}', '{"s": "\\u0061b\\udbff\\udfffc"}', '{"s": "ac"}'),
        ('{"a": 1, "$or": [{"b": 1}, {"c": 1}]}', '{"a": 1, "c": 1}', '{"a": 2, "b": 1, "c": 1}'),
        ('{"$type": "x"}', '{"$type": "x"}', '{"$type": "\\ud800"}'),
    ],
)
def test_what_matches(written, yes, no):
    assert matches(written, yes)
    assert not matches(written, no)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"n": {"$gtee": 1}}, "filter.n.$gtee: unknown operator; did you mean $gte?"),
        ({"$and": [{"a": 1}]}, "filter.$and: unknown operator"),
        ({"$gte": 1}, "belongs under a path"),
        ({"order": {"status": "paid"}}, "write the path order.status"),
        ({"n": {"$gt": True}}, "filter.n.$gt: needs a number or a string"),
        ({"n": {"$gt": 1, "$prefix": "a"}}, "can never match"),
        ({"n": {"$gt": 1, "$exists": False}}, "can never match"),
        ({"n": {}}, "filter.n: needs a string"),
        ({"$or": []}, "needs a list of filters"),
        ({"$or": [{"a": 1}, {"b": {"$exists": 1}}]}, "filter.$or[1].b.$exists: must be true or false"),
        ({"$or": [{"a": n} for n in range(100)]}, "at most 100 conditions"),
    ],
)
def test_a_bad_filter_is_refused_with_the_place(conditions, message):
    with pytest.raises(Invalid) as refused:
        validation.apply(checked_filter, conditions, "filter")
    assert message in str(refused.value)


NAMES = st.sampled_from(["a", "b", "0"])
NUMBERS, TEXTS = st.sampled_from([0, 1, 1.5, 2]), st.sampled_from(["", "a", "ab", "b"])
SCALARS = NUMBERS | TEXTS | st.booleans() | st.none()
DATA = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=8
)
COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
WANTED = st.one_of(
    SCALARS,
    st.lists(SCALARS, min_size=1, max_size=2),
    st.fixed_dictionaries({"$exists": st.booleans()}),
    st.dictionaries(st.sampled_from([*COMPARISONS, "$ne"]), NUMBERS, min_size=1),
    st.dictionaries(st.sampled_from([*COMPARISONS, "$ne", "$prefix"]), TEXTS, min_size=1, max_size=2),
)
PLAIN = st.dictionaries(st.lists(NAMES, min_size=1, max_size=2).map(".".join), WANTED, min_size=1, max_size=2)
FILTERS = PLAIN | st.lists(PLAIN, min_size=1, max_size=2).map(lambda branches: {"$or": branches})


def found_at(value, steps, may_pick=True):
    if isinstance(value, list):
        found = [one for element in value for one in found_at(element, steps, may_pick=False)]
        if may_pick and steps[:1] == ["0"] and value:
            found += found_at(value[0], steps[1:])
        return found if steps else [value, *found]
    if not steps:
        return [value]
    return found_at(value[steps[0]], steps[1:]) if isinstance(value, dict) and steps[0] in value else []


def kind(value):
    return int if type(value) is float else type(value)


def satisfies(value, name, operand):
    is_alike = kind(value) is kind(operand)
    if name == "$ne":
        return not (is_alike and value == operand)
    return is_alike and {**COMPARISONS, "$prefix": str.startswith}[name](value, operand)


def holds(path, wanted, data):
    if path == "$or":
        return any(passes(branch, data) for branch in wanted)
    found = found_at(data, path.split("."))
    values = [one for one in found if not isinstance(one, list)]
    if not isinstance(wanted, dict):
        allowed = wanted if isinstance(wanted, list) else [wanted]
        return any(not satisfies(value, "$ne", one) for value in values for one in allowed)
    if "$exists" in wanted:
        return bool(found) == wanted["$exists"]
    return any(all(satisfies(value, *pair) for pair in wanted.items()) for value in values)


def passes(conditions, data):
    return all(holds(path, wanted, data) for path, wanted in conditions.items())


@settings(max_examples=150)
@given(st.lists(FILTERS, min_size=1, max_size=8), st.dictionaries(NAMES, DATA, min_size=1))
def test_the_index_finds_exactly_the_filters_that_pass(filters, data):
    found = FilterIndex([(checked_filter(one), n) for n, one in enumerate(filters)]).passed_by(
        json.dumps(data).encode()
    )
    assert sorted(found) == [n for n, one in enumerate(filters) if passes(one, data)]


@pytest.mark.parametrize(
    "make",
    [
        lambda n: {"kind": "order", "total": {"$gte": 1000 + n}},
        lambda n: {"total": {"$gte": n, "$lt": n + 0.5}},
        lambda n: {"name": {"$prefix": f"shop-{n}-"}, "total": {"$exists": True}},
        lambda n: {"$or": [{"tags": f"tag{n}"}, {"total": {"$lt": -n}}]},
    ],
)
def test_filters_that_fail_are_not_looked_at(make, monkeypatch):
    looked_at = []
    monkeypatch.setattr(index, "passes", lambda *arguments: looked_at.append(arguments))
    data = b'{"kind": "order", "total": 500.75, "name": "shop-x", "tags": ["a", "b"]}'
    FilterIndex([(make(n), n) for n in range(995)]).passed_by(data)
    assert looked_at == []
