"""A log is paged from a row on, newest first, so that a page's cost doesn't grow with the log."""

from typing import Any

from django.db.models import Q, QuerySet


def older_than(rows: QuerySet[Any], before: int, *, by_time: bool) -> QuerySet[Any]:
    """Newest first, and all of them if `before` is 0. A span of time has an index only `by_time`."""
    ordered = rows.order_by("-created_at", "-pk") if by_time else rows.order_by("-pk")
    if not before:
        return ordered
    if by_time and (edge := rows.filter(pk=before).values_list("created_at", flat=True).first()):
        return ordered.filter(Q(pk__lt=before) | Q(created_at__lt=edge), created_at__lte=edge)
    return ordered.filter(pk__lt=before)
