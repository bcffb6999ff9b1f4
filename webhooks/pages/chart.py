"""The geometry of a chart's stacked bars, in percentages, for a template to draw as SVG."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from django.utils import timezone

from webhooks.db import clock
from webhooks.engine.monitoring import counters, status
from webhooks.engine.verdicts import RECEIVERS_DOING, Outcome
from webhooks.models import EndpointHour

GRID_LINES = 4


class Span(NamedTuple):
    label: str
    steps: int
    step_minutes: int
    steps_per_label: int
    # What its labels show: "time" or "day".
    labelled_by: str

    def first_minute(self) -> int:
        return (counters.minute_of(clock.utc_now()) // self.step_minutes - self.steps + 1) * self.step_minutes

    def start(self) -> datetime:
        return datetime.fromtimestamp(self.first_minute() * 60, UTC)


SPANS = {
    "hour": Span("Last hour", 60, 1, 10, "time"),
    "day": Span("Last 24 hours", 72, 20, 12, "time"),
    "week": Span("Last 7 days", 84, 120, 12, "day"),
}
ENDPOINT_SPANS = {
    "day": Span("Last 24 hours", 24, 60, 6, "time"),
    "week": Span("Last 7 days", 56, 180, 8, "day"),
}
# From the bottom up: failures sit on the axis, where a few of them still show.
LAYERS = (
    ("bad", "failed for good", (Outcome.FAILED, Outcome.GAVE_UP)),
    ("warning", "failed, to be retried", (Outcome.RETRIED, Outcome.INTERRUPTED)),
    ("good", "delivered", (Outcome.SUCCEEDED,)),
)


class Bar(NamedTuple):
    x: str
    start: datetime
    words: str
    # Each part's tone, top and height.
    parts: list[tuple[str, str, str]]


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    bar_width: str
    # Each label's position, and its time or text.
    x_labels: list[tuple[str, datetime]]
    y_labels: list[tuple[str, str]]
    # Each layer's tone, name and total.
    legend: list[tuple[str, str, str]]
    totals: Counter[str]
    span: Span

    @property
    def success_rate(self) -> float | None:
        attempts = sum(self.totals[outcome] for outcome in RECEIVERS_DOING)
        return self.totals[Outcome.SUCCEEDED] / attempts if attempts else None


def of_the_service(span: Span) -> Chart:
    first = span.first_minute()
    return _chart(
        span, first, status.series(first_minute=first, steps=span.steps, step_minutes=span.step_minutes)
    )


def of_endpoints(ids: Sequence[int], span: Span) -> dict[int, Chart]:
    first = span.first_minute()
    steps: dict[int, list[Counter[str]]] = {pk: [Counter() for _ in range(span.steps)] for pk in ids}
    hours = EndpointHour.objects.filter(
        endpoint_id__in=ids, hour__range=(first // 60, (first + span.steps * span.step_minutes) // 60 - 1)
    )
    for pk, hour, *counts in hours.values_list("endpoint_id", "hour", *map(str, RECEIVERS_DOING)):
        steps[pk][(hour * 60 - first) // span.step_minutes].update(
            dict(zip(RECEIVERS_DOING, counts, strict=True))
        )
    return {pk: _chart(span, first, its) for pk, its in steps.items()}


def _chart(span: Span, first: int, steps: list[Counter[str]]) -> Chart:
    top = GRID_LINES * _round_step(max(sum(_heights(counts)) for counts in steps) / GRID_LINES)
    bars, x_labels = [], []
    for index, counts in enumerate(steps):
        minute = first + index * span.step_minutes
        start = timezone.localtime(datetime.fromtimestamp(minute * 60, UTC))
        bars.append(_bar(_percent((index + 0.1) / span.steps), start, _heights(counts), top))
        if minute // span.step_minutes % span.steps_per_label == 0:
            x_labels.append((_percent((index + 0.5) / span.steps), start))
    y_labels = [
        (_percent(1 - line / GRID_LINES), _abbreviated(top * line // GRID_LINES))
        for line in range(GRID_LINES + 1)
    ]
    totals: Counter[str] = sum(steps, Counter())
    legend = [(tone, name, f"{n:,}") for (tone, name, _), n in zip(LAYERS, _heights(totals), strict=True)]
    return Chart(bars, _percent(0.8 / span.steps), x_labels, y_labels, legend[::-1], totals, span)


def _heights(counts: Counter[str]) -> list[int]:
    return [sum(counts[outcome] for outcome in outcomes) for *_, outcomes in LAYERS]


def _bar(x: str, start: datetime, heights: Sequence[int], top: int) -> Bar:
    parts, words, reached = [], [], 0.0
    for (tone, name, _), count in zip(LAYERS, heights, strict=True):
        if count:
            height = max(count / top, 0.006)
            reached += height
            parts.append((tone, _percent(1 - reached), _percent(height)))
            words.append(f"{count:,} {name}")
    return Bar(x, start, "; ".join(reversed(words)) or "no attempts", parts)


def _round_step(least: float) -> int:
    steps = (factor * 10**power for power in range(19) for factor in (1, 2, 3, 5))
    return int(next(step for step in steps if step >= least))


def _abbreviated(number: int) -> str:
    for suffix, size in (("M", 10**6), ("k", 10**3)):
        if number >= size:
            return f"{number / size:g}{suffix}"
    return str(number)


def _percent(share: float) -> str:
    return f"{share:.2%}"
