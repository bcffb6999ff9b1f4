"""The app API's envelope and paging."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from rest_framework import serializers
from rest_framework.viewsets import ViewSetMixin

from webhooks.api.bodies import JsonResponse
from webhooks.api.views import GuardedView
from webhooks.errors import NotFound

M = TypeVar("M", bound=Model)

MAX_ID = 2**63 - 1


def error_envelope(status: int, message: str) -> dict[str, Any]:
    return {"code": status, "message": message, "data": None}


def success(data: Any, status: int = 200) -> JsonResponse:
    return JsonResponse({"code": 0, "message": "success", "data": data}, status)


def found(rows: QuerySet[M], what: str, **lookup: Any) -> M:
    row = rows.filter(**lookup).first()
    if row is None:
        raise NotFound(f"There is no {what} {', '.join(map(str, lookup.values()))}")
    return row


class PageQuery(serializers.Serializer[Any]):
    """A list's query. Every further field is a filter, whose source is its ORM look-up."""

    page = serializers.IntegerField(min_value=1, max_value=2**31, default=1)
    pageSize = serializers.IntegerField(min_value=1, max_value=200, default=10)


class AppApiViewSet(ViewSetMixin, GuardedView):
    lookup_value_regex = "[0-9]{1,18}"

    def error_body(self, status: int, message: str, error: Exception) -> Any:
        return error_envelope(status, message)

    def own(self, rows: QuerySet[M], app_field: str) -> QuerySet[M]:
        return rows if self.caller.tenant_id is None else rows.filter(**{app_field: self.caller.tenant_id})

    def query(self, shape: type[PageQuery] = PageQuery) -> dict[str, Any]:
        """An empty parameter, as a form sends it, is no filter."""
        given = {name: value for name, value in self.request.query_params.items() if str(value).strip()}
        return dict(self.validated(shape, given))

    def page(self, rows: QuerySet[M], query: dict[str, Any], show: Callable[..., Any]) -> JsonResponse:
        page, size = query.pop("page"), query.pop("pageSize")
        rows, start = rows.filter(**query), (page - 1) * size
        total = rows.count()
        # The ids first: skipping rows along an index is far cheaper than skipping joined ones.
        ids = (
            list(rows.order_by("-pk").values_list("pk", flat=True)[start : min(start + size, total)])
            if start < total
            else []
        )
        shown = show(rows.filter(pk__in=ids).order_by("-pk"), many=True).data
        return success({"list": shown, "total": total, "page": page, "pageSize": size})
