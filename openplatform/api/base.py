"""The app API's envelope and paging."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django_filters import FilterSet
from django_filters.utils import translate_validation
from rest_framework.serializers import CharField, IntegerField, JSONField, Serializer
from rest_framework.viewsets import ViewSetMixin

from openplatform.events import audiences
from webhooks import validation
from webhooks.access import Caller
from webhooks.api.bodies import JsonResponse
from webhooks.api.schema import name_of, refusals, shape
from webhooks.api.views import GuardedView
from webhooks.errors import NotFound
from webhooks.models import Event
from webhooks.wording import camel_case

M = TypeVar("M", bound=Model)

MAX_ID = validation.MAX_ID
# An event may have a mebibyte.
ROWS_AT_ONCE = 50

REFUSED = refusals(
    shape("AppError", code=IntegerField(), message=CharField(), data=JSONField(allow_null=True))
)


def error_envelope(status: int, message: str) -> dict[str, Any]:
    return {"code": status, "message": message, "data": None}


def success(data: Any, status: int = 200) -> JsonResponse:
    return JsonResponse({"code": 0, "message": "success", "data": data}, status)


def answers(data: Any = None, status: int = 200, *, many: bool = False) -> dict[Any, Any]:
    """An operation's responses, for OpenAPI. `data` is the serializer of what the envelope holds."""
    return REFUSED | {status: _envelope(data, many)}


@cache
def page_of(row: Any) -> Any:
    counts = {name: IntegerField() for name in ("total", "page", "pageSize")}
    return shape(f"{name_of(row)}Page", list=row(many=True), **counts)


@cache
def _envelope(data: Any, many: bool) -> Any:
    name = f"{name_of(data) if data else 'Empty'}{'List' if many else ''}Answer"
    held = data(many=many) if data else JSONField(allow_null=True)
    return shape(name, code=IntegerField(), message=CharField(), data=held)


def found(rows: QuerySet[M], what: str, **lookup: Any) -> M:
    row = rows.filter(**lookup).first()
    if row is None:
        raise NotFound(f"There is no {what} {', '.join(map(str, lookup.values()))}")
    return row


def found_event(caller: Caller, event_id: str) -> Event:
    event = audiences.visible_to(caller).filter(uuid=Event.uuid_for(event_id)).first()
    if event is None:
        raise NotFound(f"There is no event {event_id}")
    return event


class PageQuery(Serializer[Any]):
    page = IntegerField(min_value=1, max_value=2**31, default=1)
    pageSize = IntegerField(min_value=1, max_value=200, default=10)


class AppApiViewSet(ViewSetMixin, GuardedView):
    lookup_value_regex = "[0-9]{1,18}"
    path_types: Mapping[str, type] = {"id": int, "job_id": int}
    filterset_class: Any = FilterSet

    def error_body(self, status: int, message: str, error: Exception) -> Any:
        return error_envelope(status, message)

    def spell(self, argument: str) -> str:
        return camel_case(argument)

    def query_parameters(self) -> Collection[str]:
        return [*PageQuery().fields, *self.filterset_class.base_filters] if self.action == "list" else []

    def page(
        self, rows: QuerySet[M], serializer: type[Serializer[Any]], newest_first: Sequence[str] = ("-pk",)
    ) -> JsonResponse:
        paging, filters = self.validated(PageQuery, self.query), self.filterset_class(self.query, rows)
        if not filters.is_valid():
            raise translate_validation(filters.errors)
        page, size = paging["page"], paging["pageSize"]
        rows, start = filters.qs, (page - 1) * size
        total = rows.count()
        # The ids first: skipping rows along an index is far cheaper than skipping joined ones.
        ids = _slice(rows.order_by(*newest_first).values_list("pk", flat=True), start, start + size, total)
        shown = self.show(
            serializer, rows.filter(pk__in=ids).order_by(*newest_first).iterator(ROWS_AT_ONCE), many=True
        )
        return success({"list": shown, "total": total, "page": page, "pageSize": size})


def _slice(ids: QuerySet[Any, int], start: int, end: int, total: int) -> list[int]:
    """In any order, as it skips from the nearer end."""
    if start >= total:
        return []
    if start > total / 2:
        return list(ids.reverse()[max(total - end, 0) : total - start])
    return list(ids[start : min(end, total)])
