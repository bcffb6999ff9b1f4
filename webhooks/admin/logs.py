"""Lists of tables that grow without bound: paged from a row on, and counted only up to a limit."""

from typing import Any

from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.http import HttpRequest

from webhooks.admin import filters
from webhooks.admin.pages import MOST_COUNTED, Pages
from webhooks.pages.paging import older_than
from webhooks.validation import typed_id

BEFORE = "before"


class LogList(ChangeList):
    def get_filters_params(self, params: Any = None) -> dict[str, Any]:
        # Taken out of both, so that a new filter or search starts from the newest row again.
        self.params.pop(BEFORE, None)
        self.filter_params.pop(BEFORE, None)
        return super().get_filters_params(params)

    def get_ordering(self, request: HttpRequest, queryset: Any) -> list[Any]:
        return ["-pk"]

    def get_results(self, request: HttpRequest) -> None:
        before = request.GET.get(BEFORE)
        if before and not typed_id(before):
            raise IncorrectLookupParameters
        pages: Any = self.model_admin
        by_time = pages.is_always_by_time or any(map(request.GET.get, filters.SpanForm.base_fields))
        rows = older_than(self.queryset, typed_id(before), by_time=by_time)
        # The ids first: finding them along an index is far cheaper than finding joined rows.
        ids = list(rows.values_list("pk", flat=True)[: MOST_COUNTED + 1])
        page = ids[: self.list_per_page]
        shown = self.root_queryset.filter(pk__in=page).order_by(*rows.query.order_by)
        self.result_list = pages.with_related(shown)
        self.result_count = len(page)
        self.counted = f"More than {MOST_COUNTED:,}" if len(ids) > MOST_COUNTED else f"{len(ids):,}"
        self.older_url = self.get_query_string({BEFORE: page[-1]}) if len(ids) > len(page) else ""
        self.newest_url = self.get_query_string() if before else ""
        self.full_result_count = None
        self.show_full_result_count = self.can_show_all = self.multi_page = False
        self.show_admin_actions = bool(page)


class LogPages(Pages):
    change_list_template = "hooklane/log.html"
    sortable_by = ()
    # For a table whose indexes all end in the time, not the id.
    is_always_by_time = False

    def get_changelist(self, request: HttpRequest, **_: Any) -> type[ChangeList]:
        return LogList
