"""What fitting a receiver costs, against the `five` row: python -m benchmarks.fitting"""

import base64
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.measuring import require
from benchmarks.payloads import SMALL
from benchmarks.service import Service
from benchmarks.sink import Sample, Sink
from tests.harness.api import data_of
from tests.harness.installation import RELEASED, unpack_released
from tests.harness.receiver import Receiver, Reply
from tests.harness.squid import LOGIN, Squid
from tests.harness.stack import Procfile

ROUNDS = 3
BATCHES = 20
PULLED = 20_000
TEMPLATE = {"text": "{{type}} for {{data.customer.name}}", "id": "{{eventId}}", "payload": "{{data}}"}
KEY = Ed25519PrivateKey.generate()


def main() -> None:
    with Sink() as sink, Receiver() as issuer, Squid(sink.port, sink.tls_port, logs=False) as squid:
        token_url = issuer.script("/token", Reply(body=b'{"access_token": "benchmark", "expires_in": 3600}'))
        identity, env = sink.ca_path.with_name("client.pem").read_text(), {"WEBHOOK_CA_BUNDLE": sink.ca_path}
        proxied = env | {"WEBHOOK_PROXY_URL": f"http://{LOGIN}@{squid.address}"}
        with Procfile(env=env) as plain_stack, Procfile(env=proxied) as proxied_stack:
            plain, through_proxy = Service(plain_stack, sink), Service(proxied_stack, sink)
            private_key = "whsk_" + base64.b64encode(KEY.private_bytes_raw()).decode()
            _compare(
                {
                    "None of these": _runner(plain),
                    "A template": _runner(plain, bodyTemplate=TEMPLATE),
                    "Ed25519": _runner(plain, signMode="ed25519", secret=private_key),
                    "OAuth2": _runner(
                        plain,
                        auth={"type": "oauth2", "tokenUrl": token_url, "clientId": "a", "clientSecret": "b"},
                    ),
                    "Mutual TLS": _runner(
                        plain, identity={"clientCertificate": identity, "clientKey": identity}
                    ),
                    "Squid, HTTP": _runner(through_proxy),
                    "Squid, HTTPS": _runner(through_proxy, identity={}),
                }
            )
            _pull(plain)
        _compare_with_released(sink)


def _compare_with_released(sink: Sink) -> None:
    with TemporaryDirectory() as folder:
        if not unpack_released(Path(folder)):
            raise SystemExit(f"The commit {RELEASED} is not in the repository's history.")
        with Procfile(fresh=True, source=Path(folder)) as before, Procfile(fresh=True) as now:
            _compare(
                {
                    f"{RELEASED}, which lacks these features": _runner(Service(before, sink)),
                    "This checkout, using none": _runner(Service(now, sink)),
                }
            )


def _runner(service: Service, *, identity: dict[str, str] | None = None, **fields: Any) -> Callable[[], Any]:
    [app] = service.add_apps(1, 5, tls=identity is not None, **fields)
    for hook in service.stack.api.list_all("/api/app-webhooks", clientId=app.client_id) if identity else []:
        data_of(service.stack.api.put(f"/api/app-webhooks/{hook['id']}", {"tls": identity}))
    calls = [service.batch(list(zip([app] * 100, cycle(SMALL))))] * BATCHES
    checks = {"signed": _has_ed25519_signature} if "signMode" in fields else {}
    return lambda: service.run_calls(calls, 2, **checks)


def _compare(runners: dict[str, Callable[[], Any]]) -> None:
    """They take turns, so that the machine's moods strike all alike. The first round warms up."""
    runs = defaultdict(list)
    for _ in range(1 + ROUNDS):
        for name, run in runners.items():
            runs[name].append(run())
    rates = {name: statistics.median(run.rate for run in its[1:]) for name, its in runs.items()}
    for name, rate in rates.items():
        print(
            f"{name}: {rate:,.0f}/s, {rate / next(iter(rates.values())):.2f} x. The last: {runs[name][-1]}",
            flush=True,
        )


def _pull(service: Service) -> None:
    [app], api = service.add_apps(1, 1, transport="pull", url=None), service.stack.api
    path = f"/api/app-webhooks/{api.list_all('/api/app-webhooks', clientId=app.client_id)[0]['id']}"
    service.publish_many([app], PULLED)
    began, acknowledged = time.monotonic(), 0
    while pulled := data_of(api.post(f"{path}/pull"))["deliveries"]:
        acknowledged += data_of(api.post(f"{path}/ack", {"receipts": [one["receipt"] for one in pulled]}))[
            "acknowledged"
        ]
    require("acknowledged deliveries", acknowledged, PULLED)
    print(
        f"One consumer that pulls and acknowledges in hundreds: {PULLED / (time.monotonic() - began):,.0f}/s"
    )


def _has_ed25519_signature(sample: Sample) -> bool:
    signed = "{webhook-id}.{webhook-timestamp}.".format_map(sample.headers).encode() + sample.body
    return sample.headers["webhook-signature"] == "v1a," + base64.b64encode(KEY.sign(signed)).decode()


if __name__ == "__main__":
    main()
