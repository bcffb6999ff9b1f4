"""Measure Hooklane beside django-webhook and a bare loop, on throwaway PostgreSQL and Redis."""

import argparse
import os
import platform
import signal
import statistics
import sys
import time
import traceback
from pathlib import Path

import msgspec

from benchmarks import payloads
from benchmarks.measuring import Bench
from benchmarks.sink import Sink
from benchmarks.table import Row, all_rows, render


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if min(options.workers, options.runs, options.seconds) <= 0:
        parser.error("--workers, --runs and --seconds must be positive")
    try:
        large = payloads.read(options.events) if options.events else payloads.generated(8 * 1024)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        parser.error(f"--events: {error}")
    kilobytes = statistics.mean(len(payload.data) for payload in large) / 1024
    rows = all_rows(f"{options.events.name if options.events else 'Generated payloads'} ({kilobytes:.0f} KB)")
    if options.only:
        names = options.only.split(",")
        if unknown := set(names) - {row.name for row in rows}:
            parser.error(f"--only: no row is named {', '.join(sorted(unknown))}")
        rows = [row for row in rows if row.name in names]

    # Unwind as on Ctrl-C, so that no server outlives a cancelled run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = time.monotonic()
    with Sink() as sink:
        figures = _measure(rows, Bench(sink, options.workers, options.runs, options.seconds, large))
    print(f"\n{render(rows, figures)}\n")
    print(
        f"Median of {options.runs}; one web and {options.workers} worker(s); {os.cpu_count()} "
        f"{platform.machine()} cores; Python {platform.python_version()}; "
        f"{time.monotonic() - started:.0f} s in all."
    )
    return 0 if len(figures) == len(rows) else 1


def _parser() -> argparse.ArgumentParser:
    names = ", ".join(row.name for row in all_rows(""))
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", metavar="ROW[,ROW]", help=f"run just these rows, of: {names}")
    parser.add_argument("--events", type=Path, metavar="FILE", help="JSON Lines of {type, data}, for 'large'")
    parser.add_argument("--workers", type=int, default=os.cpu_count() or 1, help="default: one for each core")
    parser.add_argument("--runs", type=int, default=3, help="timed runs for each row (default: 3)")
    parser.add_argument(
        "--seconds", type=float, default=4.5, help="a timed run's rough length (default: 4.5)"
    )
    return parser


def _measure(rows: list[Row], bench: Bench) -> dict[str, float]:
    figures = {}
    for row in rows:
        print(f"{row.name}: {row.work}", flush=True)
        try:
            figures[row.name] = row.measure(bench)
        except Exception:
            # The table marks the row as failed; the others are still worth having.
            traceback.print_exc()
    return figures


if __name__ == "__main__":
    sys.exit(main())
