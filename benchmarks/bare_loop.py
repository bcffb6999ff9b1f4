"""A reference: one process that signs and posts through a `requests.Session`, and stores nothing."""

import hmac
import time
from itertools import cycle, islice

import requests

from benchmarks.measuring import Bench, Run, Stopwatch, median_rate, secret_for, verify_arrivals
from benchmarks.payloads import SMALL

PATH = "/bare"


def bare_loop(bench: Bench) -> float:
    url, secret = bench.sink.url(PATH), secret_for(PATH).encode()
    bodies = [bytes(payload.data) for payload in SMALL]

    def run(count: int) -> Run:
        bench.sink.reset()
        stopwatch = Stopwatch({"receiver": [bench.sink.process]})
        for body in islice(cycle(bodies), count):
            now = int(time.time())
            digest = hmac.new(secret, b"%d.%s" % (now, body), "sha256").hexdigest()
            headers = {"Content-Type": "application/json", "X-Zenith-Signature": f"t={now},v1={digest}"}
            session.post(url, data=body, headers=headers, timeout=10).raise_for_status()
        result = stopwatch.stop(count)
        verify_arrivals(bench.sink, {PATH: count})
        return result

    with requests.Session() as session:
        session.trust_env = False
        return median_rate(bench, run)
