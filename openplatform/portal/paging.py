"""Lists are paged from a row on, newest first, and never counted, so their cost doesn't grow with the log."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.db.models import QuerySet

from openplatform.portal.visits import Visit
from webhooks.pages.paging import older_than
from webhooks.validation import typed_id

ROWS = 25


class Page(NamedTuple):
    rows: list[Any]
    older_url: str
    newest_url: str


def page_of(
    visit: Visit,
    rows: QuerySet[Any],
    *,
    by_time: bool = False,
    most: int = ROWS,
    complete: Callable[[QuerySet[Any]], QuerySet[Any]] = QuerySet.all,
) -> Page:
    """`complete` adds what is shown to the page's own rows."""
    query = visit.request.GET.copy()
    before = typed_id(query.pop("before", [""])[-1])
    query.pop("done", None)
    older = older_than(rows, before, by_time=by_time)
    ids = list(older.values_list("pk", flat=True)[: most + 1])
    newest_url = f"?{query.urlencode()}" if before else ""
    query["before"] = str(ids[most - 1]) if len(ids) > most else ""
    shown = complete(rows.filter(pk__in=ids[:most])).order_by(*older.query.order_by)
    return Page(list(shown), f"?{query.urlencode()}" if query["before"] else "", newest_url)
