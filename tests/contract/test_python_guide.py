"""The example in docs/python.md, run in a process of its own beside the service."""

import re

from standardwebhooks import Webhook

from tests.contract.checks import HOOKS
from tests.harness.api import data_of, unique
from tests.harness.installation import ROOT


def test_the_example_makes_a_key_that_works_and_a_signed_delivery(stack, api, receiver):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    client_id = unique("shop")
    code = code.replace("https://shop.example.com/hook", receiver.url()).replace('"shop"', f'"{client_id}"')

    key, secret = stack.manage("shell", "-c", f"{code}print(key, secret)").stdout.split()[-2:]

    request = receiver.wait()[0]
    assert Webhook(secret).verify(request.body, dict(request.headers))["data"] == {"order": 1042}
    with api.with_key(key) as client:
        assert [(row["clientId"], row["rateLimit"]) for row in client.list_all(HOOKS)] == [(client_id, 20)]
    data_of(api.delete(f"/api/apps/{client_id}"))
