"""The benchmark's rows and targets, and the table that sets the figures against them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from benchmarks import workloads
from benchmarks.bare_loop import bare_loop
from benchmarks.measuring import Bench
from benchmarks.peer import peer

Figures = Mapping[str, float]


@dataclass(frozen=True)
class AtLeast:
    """A multiple of another row's figure."""

    factor: float
    reference: str

    def judge(self, figure: float, figures: Figures, unit: str) -> tuple[str, str, str]:
        target = f"{self.factor:g} x {self.reference}"
        if self.reference not in figures:
            return target, "", f"needs {self.reference}"
        ratio = figure / figures[self.reference]
        return target, f"{ratio:.2f} x", "met" if ratio >= self.factor else "missed"


@dataclass(frozen=True)
class Under:
    limit: float

    def judge(self, figure: float, figures: Figures, unit: str) -> tuple[str, str, str]:
        verdict = "met" if figure < self.limit else "missed"
        return f"under {self.limit:g}{unit}", f"{figure / self.limit:.2f} x", verdict


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    measure: Callable[[Bench], float]
    target: AtLeast | Under | None = None
    unit: str = "/s"


def all_rows(large_payloads: str) -> list[Row]:
    batches, scale_out, latency = workloads.batches, workloads.scale_out, workloads.latency
    slow = f"{workloads.SCALE_OUT_DELAY * 1000:g} ms receivers, {workloads.SCALE_OUT_CONCURRENCY} in flight"
    return [
        Row("peer", "django-webhook, the better of prefork and gevent", peer),
        Row("bare", "A loop that signs, posts and stores nothing", bare_loop),
        Row("five", "Batches of 100, five subscribers", partial(batches, subscribers=5), AtLeast(25, "peer")),
        Row("one", "Batches of 100, one subscriber", partial(batches, subscribers=1), AtLeast(16, "peer")),
        Row(
            "single", "Single events, 16 clients, one subscriber", workloads.single_events, AtLeast(8, "peer")
        ),
        Row(
            "apps",
            "1,000 apps, one subscriber each, mixed batches",
            partial(batches, apps=1000, subscribers=1),
            AtLeast(0.8, "one"),
        ),
        Row(
            "crowd",
            f"{workloads.CROWD_APPS:,} apps at their own origins, five subscribers each, from cold",
            workloads.crowd,
            AtLeast(0.7, "five"),
        ),
        Row("keys", "One ordered subscriber, 1,000 keys", workloads.ordering_keys, AtLeast(0.7, "one")),
        Row("mixed", "250 skewed apps, 0.3 to 50 KB, TLS, 5 to 120 ms, some failures", workloads.mixed),
        Row("large", f"{large_payloads}, five subscribers", workloads.large_batches, AtLeast(0.7, "five")),
        Row(
            "tls",
            "100 endpoints that take 100 ms, over TLS",
            workloads.slow_tls_receivers,
            AtLeast(0.6, "five"),
        ),
        # The cap of five allows 4 s at best, and the target is 1.5 times that.
        Row("fanout", "One event, 1,000 subscribers that take 20 ms", workloads.wide_fan_out, Under(6), " s"),
        Row("tasks", "Task status reports, one webhook each", workloads.task_reports, AtLeast(0.7, "single")),
        Row(
            "embedded",
            "Embedded serve, batches, five subscribers",
            partial(batches, subscribers=5, embedded=True),
            AtLeast(8, "peer"),
        ),
        Row(
            "backlog",
            "A million finished and 100,000 waiting",
            workloads.stored_backlog,
            AtLeast(0.9, "five"),
        ),
        Row("p50", "Publish to arrival, idle, p50", partial(latency, rate=5, percent=50), Under(15), " ms"),
        Row(
            "p99", "Publish to arrival, 200/s, p99", partial(latency, rate=200, percent=99), Under(60), " ms"
        ),
        Row("idle", "Idle CPU, with PostgreSQL and Redis", workloads.idle_cpu, Under(2), "%"),
        Row("scale1", f"One worker, {slow}", partial(scale_out, workers=1)),
        Row("scale2", "The same, two workers", partial(scale_out, workers=2), AtLeast(1.8, "scale1")),
        Row("scale4", "The same, four workers", partial(scale_out, workers=4), AtLeast(3.8, "scale1")),
        Row("scale8", "The same, eight workers", partial(scale_out, workers=8), AtLeast(7.2, "scale1")),
        # These need a quarter of the CPU, which tells a limit of the engine from one of the machine.
        Row("slow1", "One worker, receivers that take 1 s", partial(scale_out, workers=1, delay=1)),
        Row("slow4", "The same, four workers", partial(scale_out, workers=4, delay=1), AtLeast(3.8, "slow1")),
        Row(
            "slow8", "The same, eight workers", partial(scale_out, workers=8, delay=1), AtLeast(7.2, "slow1")
        ),
    ]


def render(rows: list[Row], figures: Figures) -> str:
    """A Markdown table. A row without a figure has failed."""
    lines = [("Row", "Work (1 KB events unless stated)", "Measured", "Target", "Ratio", "Result")]
    for row in rows:
        if row.name not in figures:
            lines.append((row.name, row.work, "", "", "", "FAILED"))
            continue
        figure = figures[row.name]
        judgement = row.target.judge(figure, figures, row.unit) if row.target else ("", "", "")
        measured = f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
        lines.append((row.name, row.work, measured + row.unit, *judgement))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    cells = [[cell.ljust(width) for cell, width in zip(line, widths, strict=True)] for line in lines]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
