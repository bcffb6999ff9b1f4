"""A long run under random faults, reconciled at the end: python -m benchmarks.soak."""

import argparse
import random
import time
from contextlib import ExitStack

import pytest

from tests.faults.catalogue import EMBEDDED_FAULTS, FAULTS
from tests.faults.reconciliation import reconcile
from tests.faults.traffic import Traffic
from tests.harness.nameserver import Nameserver
from tests.harness.ports import LOOPBACK
from tests.harness.relay import Relay
from tests.harness.servers import MissingProgram, Postgres, find_program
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
        stack = _define_stack(running, options, names)
        for name, lack in _prepare_for(names, stack, running).items():
            if options.only:
                raise SystemExit(f"{name}: {lack}")
            print(f"Left out: {name}: {lack}")
            names.remove(name)
        running.enter_context(stack)
        traffic = running.enter_context(Traffic(stack, batch=BATCH, pause=BATCH_PAUSE))
        print(f"{'Events':>8}  {'Fault':34}{'Resumed after':>14}{'Slowest answer':>16}")
        risky_spans, turns, untried, slowest = [], [], set(names), 0.0
        while untried or traffic.events < options.events:
            turns = turns or chance.sample(names, len(names))
            name, traffic.slowest_answer = turns.pop(), 0
            untried.discard(name)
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


def _define_stack(running: ExitStack, options: argparse.Namespace, names: list[str]) -> Stack:
    # Retries stay quick, or the ordered subscription would wait a minute for each.
    env = {name: value for name, value in QUICK.items() if "RETRY" in name or not options.default_leases}
    if options.embedded:
        return Embedded(env)
    postgres = running.enter_context(Postgres())
    if "postgres_silent" not in names:
        return Procfile(workers=2, env=env, postgres=postgres)
    relay = running.enter_context(Relay(postgres.port))
    stack = Procfile(workers=2, env=env, postgres=postgres, via=f"{LOOPBACK}:{relay.port}")
    stack.relay = relay
    return stack


def _prepare_for(names: list[str], stack: Stack, running: ExitStack) -> dict[str, str]:
    """Returns the faults that this machine cannot inflict, each with what it lacks."""
    lacks = {}
    if "resolver_down" in names:
        try:
            running.enter_context(Nameserver()).serve(stack)
        except pytest.skip.Exception as error:
            lacks["resolver_down"] = str(error)
    if "clocks_wrong" in names:
        try:
            find_program("faketime")
        except MissingProgram as error:
            lacks["clocks_wrong"] = str(error)
    return lacks


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--events", type=int, default=100_000, help="at least; 0 inflicts each fault once")
    parser.add_argument("--seed", type=int, default=1, help="decides the faults' order and lengths")
    parser.add_argument("--only", nargs="+", metavar="FAULT", help=", ".join(FAULTS | EMBEDDED_FAULTS))
    parser.add_argument("--outage", type=float, help="seconds that a fault lasts, in place of 1 to 8")
    parser.add_argument("--default-leases", action="store_true", help="the default timeout, lease and sweep")
    parser.add_argument("--embedded", action="store_true", help="run `serve` in place of the Procfile")
    return parser.parse_args()


if __name__ == "__main__":
    main()
