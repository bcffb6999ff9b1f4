import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openplatform.subscriptions import templates
from webhooks import exact_json, validation
from webhooks.errors import Invalid
from webhooks.transport.reply import Failure

DATA = r'{"id": 12345678901234567890.10, "say": "a \"b\"\n{{type}}", "items": [{"n": 1E2}], "no": null}'


def rendered(written, data=DATA):
    template = templates.checked_template(exact_json.DECODER.decode(written))
    envelope = f'{{"type":"order.paid","eventId":"e1","clientId":null,"data":{data}}}'
    return templates.render(templates.compiled(template), envelope.encode()).decode()


@pytest.mark.parametrize(
    ("written", "body"),
    [
        ('"{{data}}"', DATA),
        (
            '{"n": "{{ data.id }}", "k": 0.10000000000000000001}',
            '{"n":12345678901234567890.10,"k":0.10000000000000000001}',
        ),
        ('"Paid: {{data.id}} {{data.say}}"', r'"Paid: 12345678901234567890.10 a \"b\"\n{{type}}"'),
        (
            '["{{data.items.0.n}}", "{{data.items.1.n}}", "{{data.id.x.y}}", "{{clientId}}"]',
            "[1E2,null,null,null]",
        ),
        ('"<{{data.missing}}{{data.no}}>"', '"<>"'),
        ('{"{{type}}": "{{{data.items}}}"}', r'{"order.paid":"{[{\"n\": 1E2}]}"}'),
        ("false", "false"),
    ],
)
def test_what_is_sent(written, body):
    assert rendered(written) == body


@given(st.text(), st.booleans())
def test_any_text_stays_text(text, only_ascii):
    data = json.dumps({"text": text}, ensure_ascii=only_ascii)
    body = json.loads(rendered('{"whole": "{{data.text}}", "part": "[{{data.text}}] {{data}}"}', data))
    assert body == {"whole": text, "part": f"[{text}] {data}"}


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ({"a": [1, "x {{dta.id}}"]}, "t.a[1]: in {{dta.id}}: unknown path; did you mean data?"),
        ({"a": "{{data.id"}, "t.a: '{{data.id' is not closed"),
        ("{{}}", "needs a dotted path"),
        ("{{data.items[0]}}", "needs a dotted path"),
        ("{{data.id | upcase}}", "needs a dotted path"),
        ("{{type.x}}", "has no fields"),
        ("é" * 8192, "at most 16,384 bytes"),
    ],
)
def test_a_bad_template_is_refused_with_the_place(template, message):
    with pytest.raises(Invalid) as refused:
        validation.apply(templates.checked_template, template, "t")
    assert message in str(refused.value)


def test_a_body_may_have_two_mebibytes():
    assert len(rendered('"{{data}}{{data}}"', f'"{"a" * (2**20 - 1)}"')) == 2**21
    with pytest.raises(Failure):
        rendered('"{{data}}{{data}}"', f'"{"a" * 2**20}"')
