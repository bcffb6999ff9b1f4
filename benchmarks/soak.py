"""A long run under random faults, reconciled at the end: python -m benchmarks.soak."""

import argparse
import random
import time
from contextlib import ExitStack

from tests.faults.faults import EMBEDDED_FAULTS, FAULTS
from tests.faults.reconciliation import reconcile
from tests.faults.traffic import Traffic
from tests.harness.servers import Postgres
from tests.harness.stack import QUICK, Embedded, Procfile, Stack

BATCH = 100
BATCH_PAUSE = 0.2
# A lease and a sweep, at their defaults.
SLOWEST_RECOVERY = 35


def main() -> None:
    options = _options()
    faults = EMBEDDED_FAULTS if options.embedded else FAULTS
    names = options.only or list(faults)
    if unknown := set(names) - set(faults):
        raise SystemExit(f"--only: {', '.join(unknown)} is not one of {', '.join(faults)}")
    chance = random.Random(options.seed)
    with ExitStack() as running:
        stack = _start(running, options)
        traffic = running.enter_context(Traffic(stack, batch=BATCH, pause=BATCH_PAUSE))
        print(f"{'Events':>8}  {'Fault':34}{'Resumed after':>14}{'Slowest answer':>16}")
        risky_spans, turns, slowest = [], [], 0.0
        while traffic.events < options.events:
            turns = turns or chance.sample(names, len(names))
            name, traffic.slowest_answer = turns.pop(), 0
            traffic.wait_for_flow()
            outcome = faults[name].inflict(traffic, options.outage or chance.uniform(1, 8))
            risky_spans += outcome.risky_spans
            slowest = max(slowest, outcome.resumed_after)
            times = f"{outcome.resumed_after:12.2f} s{traffic.slowest_answer:14.2f} s"
            print(f"{traffic.events:8,}  {name:34}{times}", flush=True)
            time.sleep(chance.uniform(1, 4))
        balance = reconcile(traffic, risky_spans, patience=600)
    print(
        f"Seed {options.seed}: {traffic.events:,} events and {balance.deliveries:,} deliveries, none lost or "
        f"unfinished. {balance.requests:,} requests, {balance.interrupted:,} interrupted, "
        f"{balance.duplicates:,} duplicates."
    )
    if slowest > SLOWEST_RECOVERY:
        raise SystemExit(f"Delivery took {slowest:.0f} s to resume, which is more than a lease and a sweep.")


def _start(running: ExitStack, options: argparse.Namespace) -> Stack:
    # Retries stay quick, or the ordered subscription would wait a minute for each.
    env = {name: value for name, value in QUICK.items() if "RETRY" in name or not options.default_leases}
    if options.embedded:
        return running.enter_context(Embedded(env))
    return running.enter_context(Procfile(workers=2, env=env, postgres=running.enter_context(Postgres())))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--events", type=int, default=100_000, help="publish at least this many")
    parser.add_argument("--seed", type=int, default=1, help="decides the faults' order and lengths")
    parser.add_argument("--only", nargs="+", metavar="FAULT", help=", ".join([*FAULTS, *EMBEDDED_FAULTS]))
    parser.add_argument("--outage", type=float, help="seconds that a fault lasts, in place of 1 to 8")
    parser.add_argument("--default-leases", action="store_true", help="the default timeout, lease and sweep")
    parser.add_argument("--embedded", action="store_true", help="run `serve` in place of the Procfile")
    return parser.parse_args()


if __name__ == "__main__":
    main()
