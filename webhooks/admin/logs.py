"""Lists of tables that grow without bound: paged by id, newest first, and counted only up to a limit."""

from typing import Any

from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.http import HttpRequest

from webhooks.admin.pages import MOST_COUNTED, Pages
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
        rows = self.queryset
        if before := request.GET.get(BEFORE):
            if not typed_id(before):
                raise IncorrectLookupParameters
            rows = rows.filter(pk__lt=before)
        # The ids first: finding them along an index is far cheaper than finding joined rows.
        ids = list(rows.values_list("pk", flat=True)[: MOST_COUNTED + 1])
        page = ids[: self.list_per_page]
        pages: Any = self.model_admin
        self.result_list = pages.with_related(self.root_queryset.filter(pk__in=page).order_by("-pk"))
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

    def get_changelist(self, request: HttpRequest, **_: Any) -> type[ChangeList]:
        return LogList
