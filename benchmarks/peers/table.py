"""The comparison's rows, and the table that sets Hooklane against the best peer on each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.measuring import Bench
from benchmarks.peers import workloads
from benchmarks.peers.hooklane import HOOKLANE
from benchmarks.peers.sender import Product

GOAL = 2

# By the names of the row and the product.
Figures = Mapping[tuple[str, str], float]


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    measure: Callable[[Bench, Product], float]
    is_latency: bool = False

    def show(self, figure: float) -> str:
        number = f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
        return f"{number} ms" if self.is_latency else f"{number}/s"

    def lead(self, ours: float, theirs: Sequence[float]) -> float:
        """How many times better `ours` is than the best of `theirs`."""
        return min(theirs) / ours if self.is_latency else ours / max(theirs)


ROWS = [
    Row("five", "Five subscribers, published in bulk", workloads.five),
    Row("single", f"Single events, {workloads.SINGLE_CLIENTS} clients, one subscriber", workloads.single),
    Row(
        "crowd",
        f"{workloads.CROWD_APPS:,} apps at their own origins, five subscribers each, from cold",
        workloads.crowd,
    ),
    Row("p50", "Publish to arrival, idle, p50", workloads.idle_latency, is_latency=True),
    Row(
        "hanging",
        f"A healthy app's p99 beside {workloads.HANGING_ENDPOINTS:,} hanging endpoints",
        workloads.beside_hanging,
        is_latency=True,
    ),
]


def render(rows: Sequence[Row], products: Sequence[Product], figures: Figures) -> str:
    """A Markdown table. A missing figure is a failed run, and its row gets no ratio."""
    titles = [product.title for product in products]
    lines = [["Row", "Work (1 KB events)", *titles, "Against the best peer", f"Goal of {GOAL} x"]]
    lines.append(["---"] * len(lines[0]))
    for row in rows:
        found = {product.name: figures.get((row.name, product.name)) for product in products}
        cells = ["FAILED" if figure is None else row.show(figure) for figure in found.values()]
        ours, verdict = found.pop(HOOKLANE.name, None), ["", ""]
        theirs = [figure for figure in found.values() if figure is not None]
        if ours and theirs and len(theirs) == len(found):
            lead = row.lead(ours, theirs)
            verdict = [f"{lead:.2f} x", "met" if lead >= GOAL else "missed"]
        lines.append([row.name, row.work, *cells, *verdict])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
