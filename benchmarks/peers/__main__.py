"""Measure Hooklane and other webhook services on the same work, in one run. See docs/peers.md."""

import argparse
import os
import platform
import signal
import sys
import threading
import time
import traceback

from benchmarks.measuring import Bench
from benchmarks.peers.convoy import CONVOY
from benchmarks.peers.hooklane import HOOKLANE
from benchmarks.peers.network import keep_to_loopback
from benchmarks.peers.sender import Product, Unavailable
from benchmarks.peers.table import ROWS, Figures, Row, render
from benchmarks.sink import Sink

PRODUCTS = [HOOKLANE, CONVOY]
NAMES = [row.name for row in ROWS] + [product.name for product in PRODUCTS]

cancelled = threading.Event()


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if min(options.runs, options.seconds) <= 0:
        parser.error("--runs and --seconds must be positive")
    names = options.only.split(",") if options.only else []
    if unknown := set(names) - set(NAMES):
        parser.error(f"--only: no row or product is named {', '.join(sorted(unknown))}")
    rows = [row for row in ROWS if row.name in names] or ROWS
    wanted = [product for product in PRODUCTS if product.name in names] or PRODUCTS

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _cancel)
    products = [product for product in wanted if _install(product)]
    try:
        keep_to_loopback()
    except OSError as error:
        sys.exit(f"Peers run only in a network namespace, and none could be made: {error}")
    started, cores = time.monotonic(), os.cpu_count() or 1
    with Sink() as sink:
        figures = _measure(rows, products, Bench(sink, cores, options.runs, options.seconds, []))
    print(f"\n{render(rows, products, figures)}\n")
    for product in wanted:
        if product not in products:
            print(f"{product.title} could not be installed, and was not measured.")
    print(
        f"Median of {options.runs}; {cores} {platform.machine()} cores; "
        f"Python {platform.python_version()}; {time.monotonic() - started:.0f} s in all."
    )
    return 0 if len(figures) == len(rows) * len(wanted) else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument(
        "--only", metavar="NAME[,NAME]", help=f"just these rows, or products, or both, of: {', '.join(NAMES)}"
    )
    parser.add_argument("--runs", type=int, default=1, help="timed runs for each figure (default: 1)")
    parser.add_argument("--seconds", type=float, default=20, help="a timed run's rough length (default: 20)")
    return parser


def _cancel(*_: object) -> None:
    """Unwind, so that no server outlives the run."""
    cancelled.set()
    raise KeyboardInterrupt


def _install(product: Product) -> bool:
    try:
        product.install()
    except Unavailable as error:
        print(f"{product.title} is left out: {error}", file=sys.stderr)
        return False
    return True


def _measure(rows: list[Row], products: list[Product], bench: Bench) -> Figures:
    figures = {}
    for row in rows:
        for product in products:
            print(f"{row.name}, {product.title}: {row.work}", flush=True)
            try:
                figures[row.name, product.name] = row.measure(bench, product)
            except Exception:
                # The table marks the figure as failed; the others are still worth having.
                traceback.print_exc()
            # The publisher's event loop can turn an interrupt into a failed request.
            if cancelled.is_set():
                raise KeyboardInterrupt
    return figures


if __name__ == "__main__":
    sys.exit(main())
