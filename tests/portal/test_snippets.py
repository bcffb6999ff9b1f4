"""The verifying code that the portal shows accepts real requests, and no others."""

import html
import json
import re
import subprocess

from tests.contract.checks import HOOKS, on_embedded
from tests.contract.test_app_signing import GITHUB, SHOPIFY, SLACK, STRIPE, publish_data
from tests.harness.api import data_of

MODES = [
    *({"signMode": mode} for mode in ("hmacSha256", "standard", "ed25519")),
    *({"signMode": "custom", "signature": scheme} for scheme in (STRIPE, GITHUB, SHOPIFY, SLACK)),
]
IN_NODE = """
import fs from "node:fs";
const results = [];
for (const [code, headers, body, key] of JSON.parse(fs.readFileSync(0))) {
  const { verify } = await import(`data:text/javascript,${encodeURIComponent(code)}`);
  results.push(verify(headers, Buffer.from(body), key));
}
console.log(JSON.stringify(results));
"""


@on_embedded
def test_the_code_for_each_sign_mode_verifies_its_requests(app, portal, receiver, node):
    hooks = [app.subscribe(receiver.url(f"/{number}"), **mode) for number, mode in enumerate(MODES)]
    # Its requests then have two signatures.
    data_of(app.api.post(f"{HOOKS}/{hooks[1]['id']}/regenerate-secret", {"overlapSeconds": 600}))
    publish_data(app)
    for_node, expected = [], [True, False, False]

    for number, hook in enumerate(hooks):
        page = portal.get(f"endpoints/{hook['id']}").text
        python, javascript, _ = map(html.unescape, re.findall('(?s)<pre id="code-.*?>(.*?)</pre>', page))
        [request], key, names = receiver.wait(f"/{number}"), hook.get("publicKey") or hook["secret"], {}
        headers = dict(request.headers.lower_items())
        cases = [(headers, request.body), (headers, request.body + b" "), ({}, request.body)]
        exec(python, names)

        assert [names["verify"](*case, key) for case in cases] == expected, hook
        for_node += [(javascript, headers, body.decode(), key) for headers, body in cases]

    output = subprocess.check_output(
        [node, "--input-type=module", "-e", IN_NODE], input=json.dumps(for_node), text=True
    )
    assert json.loads(output) == expected * len(MODES)
