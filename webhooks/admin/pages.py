"""A model's pages: Django's list, a page that only shows a row, and the operations that change it.

Django's own forms and deletion would write to the tables directly, so none of them is reachable.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.models import LogEntry
from django.contrib.admin.utils import label_for_field, lookup_field
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import PermissionDenied
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.decorators import method_decorator
from django.utils.http import urlencode
from django.utils.text import capfirst
from django.views.decorators.debug import sensitive_post_parameters

from webhooks.admin.filters import parameters_of
from webhooks.admin.operations import Done, Operation
from webhooks.errors import Invalid, Refusal
from webhooks.history import forget_in_history
from webhooks.models import Delivery, Endpoint
from webhooks.pages import display, once
from webhooks.pages.admin_frame import framed
from webhooks.pages.forms import OperationForm, worded
from webhooks.validation import typed_id

PANEL_ROWS = 10
MOST_IN_BULK = 100
MOST_HISTORY = 500
MOST_COUNTED = 1000


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    # Links by their text.
    links: dict[str, str] = field(default_factory=dict)
    empty: str = "None yet."


class Pages(admin.ModelAdmin):
    change_list_template = "hooklane/list.html"
    detail_template = "hooklane/detail.html"
    list_per_page = 50
    ordering = ("-pk",)
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False

    def facts(self, row: Any) -> dict[str, object]:
        """By their labels."""
        return {}

    def details(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        """More for the row's template, such as its `tables`."""
        return {}

    @property
    def operations(self) -> dict[str, Operation]:
        return {name: value for name, value in vars(type(self)).items() if isinstance(value, Operation)}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return "add" in self.operations and super().has_add_permission(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        changes = any(one.permission == "change" for one in self.operations.values())
        return changes and super().has_change_permission(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return "delete" in self.operations and super().has_delete_permission(request, obj)

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Any other would have no index, and could probe a secret or a URL's query letter by letter."""
        return lookup in parameters_of(self.list_filter)

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        return self.with_related(self.get_queryset(request)).filter(pk=typed_id(object_id)).first()

    def get_urls(self) -> list[URLPattern]:
        own = []
        for name, one in self.operations.items():
            route = f"{'' if one.for_list else '<str:pk>/'}{name.replace('_', '-')}/"
            view = self.admin_site.admin_view(partial(self.operate, operation=one))
            own.append(path(route, view, name=self.url_name(name)))
        kept = [self.url_name(view) for view in ("changelist", "history", "change")]
        urls = [*self.more_urls(), *own, *(url for url in super().get_urls() if url.name in kept)]
        return [URLPattern(url.pattern, framed(self.admin_site, url.callback), name=url.name) for url in urls]

    def more_urls(self) -> list[URLPattern]:
        return []

    def other_history(self, row: Any) -> Iterable[tuple[datetime, str, str]]:
        """What was done to it outside the admin, newest first: when, by whom, and what."""
        return ()

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        if (row := self.get_object(request, object_id)) is None:
            raise Http404
        kind = ContentType.objects.get_for_model(self.model, for_concrete_model=False)
        entries = LogEntry.objects.filter(content_type=kind, object_id=row.pk).select_related("user")
        ours = [
            (one.action_time, one.user.get_username(), one.get_change_message())
            for one in entries[:MOST_HISTORY]
        ]
        latest = sorted([*ours, *self.other_history(row)], key=lambda one: one[0])[-MOST_HISTORY:]
        lines = [[display.full_time(when), who, what] for when, who, what in latest]
        title = f"The latest {MOST_HISTORY}" if len(lines) == MOST_HISTORY else "Changes"
        table = Table(title, ["When", "Who", "What"], lines, empty="None, in the admin or the portal.")
        return self.render(
            request, "hooklane/search.html", title="History", table=table, row=row, back=display.url_of(row)
        )

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        context = {
            "title": capfirst(self.opts.verbose_name_plural),
            "buttons": self.buttons(request),
            "once": once.new_token(),
        }
        return super().changelist_view(request, context | (extra_context or {}))

    def change_view(self, request: HttpRequest, object_id: str, *_: Any, **__: Any) -> HttpResponse:
        if request.method == "POST" or not self.has_view_permission(request):
            raise PermissionDenied
        row = self.get_object(request, object_id)
        if row is None:
            name = self.opts.verbose_name
            self.message_user(request, f"There is no such {name}. It may have been removed.", "warning")
            return HttpResponseRedirect(self._list_url())
        facts = {label: display.shown(value) for label, value in self.facts(row).items()}
        context = {"title": self.heading(row), "row": row, "facts": facts, **self.details(request, row)}
        return self.render(request, self.detail_template, buttons=self.buttons(request, row), **context)

    def heading(self, row: Any) -> str:
        return f"{capfirst(self.opts.verbose_name)} {row}"

    def render(self, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
        request.current_app = self.admin_site.name
        common = {
            **self.admin_site.each_context(request),
            "opts": self.opts,
            "list_url": self._list_url(),
            "once": once.new_token(),
        }
        return TemplateResponse(request, template, common | context)

    def buttons(self, request: HttpRequest, row: Model | None = None) -> list[tuple[Operation, str]]:
        return [
            (one, self.operation_url(name, row))
            for name, one in self.operations.items()
            if one.for_list == (row is None) and self._may(request, one) and one.offered(row)
        ]

    def operation_url(self, name: str, row: Model | None = None) -> str:
        return reverse(f"{self.admin_site.name}:{self.url_name(name)}", args=[row.pk] if row else [])

    def adding_url(self, request: HttpRequest, model: str, **initial: str) -> str:
        """Of the form that adds a row, as in "openplatform_app". Empty unless this operator may add one."""
        if not request.user.has_perm(model.replace("_", ".add_")):
            return ""
        return f"{reverse(f'{self.admin_site.name}:{model}_add')}?{urlencode(initial)}"

    def pages_of(self, request: HttpRequest, model: type[Model]) -> Any:
        """Another model's admin, or None unless this operator may view it."""
        site = self.admin_site
        pages = site.get_model_admin(model) if site.is_registered(model) else None
        return pages if pages and pages.has_view_permission(request) else None

    def table(
        self,
        request: HttpRequest,
        title: str,
        rows: QuerySet[Any],
        *,
        omit: str,
        all_url: str,
        links: dict[str, str] | None = None,
    ) -> Table | None:
        """The newest of another model's rows, with the columns of its own list but for `omit`."""
        if (pages := self.pages_of(request, rows.model)) is None:
            return None
        ids = list(rows.order_by("-pk").values_list("pk", flat=True)[: MOST_COUNTED + 1])
        count, ids = len(ids), ids[:PANEL_ROWS]
        columns = [name for name in pages.list_display if name != omit]
        lines = []
        for row in pages.with_related(pages.get_queryset(request).filter(pk__in=ids).order_by("-pk")):
            first, *others = (display.shown(lookup_field(name, row, pages)[2]) for name in columns)
            lines.append([display.link(display.url_of(row), first), *others])
        headings = [str(label_for_field(name, rows.model, pages)) for name in columns]
        everything = f"All, over {MOST_COUNTED:,}" if count > MOST_COUNTED else f"All {count:,}"
        return Table(title, headings, lines, (links or {}) | ({everything: all_url} if count else {}))

    def deliveries_table(self, request: HttpRequest, endpoint: Endpoint) -> Table | None:
        its = partial(display.page_url, "webhooks_delivery", endpoint=endpoint.pk)
        links = {"Failed": its(status="failed"), "Unfinished": its(status="unfinished")}
        rows = Delivery.objects.filter(endpoint_id=endpoint.pk)
        return self.table(request, "Latest deliveries", rows, omit="recipient", all_url=its(), links=links)

    def with_related(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        """Adds what the columns need to one page of rows."""
        return rows

    @method_decorator(sensitive_post_parameters())
    def operate(self, request: HttpRequest, operation: Operation, pk: str | None = None) -> HttpResponse:
        if not self._may(request, operation):
            raise PermissionDenied
        posted = request.method == "POST"
        row = None if pk is None else self.get_object(request, pk)
        if pk is not None and row is None:
            # A deletion that is repeated gets its first answer.
            return self._follow(request, operation, once.run_once(request, _not_found))
        back = display.url_of(row) if row else self._list_url()
        if not posted and not operation.asks_first:
            # As after signing in again, which loses the POST.
            self.message_user(
                request, f"{operation.label} has not been done. Press it again.", messages.WARNING
            )
            return HttpResponseRedirect(back)
        make_form = operation.form or OperationForm
        form = make_form(request.POST if posted else None, row=row, initial=request.GET.dict())
        try:
            if answer := once.take(request, form, lambda: self._answer(request, operation, row, form, back)):
                return self._follow(request, operation, answer)
        except Refusal as refusal:
            if not operation.asks_first:
                self.message_user(request, f"Refused: {worded(refusal)}", messages.ERROR)
                return HttpResponseRedirect(back)
            form.show_refusal(refusal)
        context = {"title": operation.label, "operation": operation, "form": form, "row": row, "back": back}
        return self.render(request, "hooklane/operation.html", **context)

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        return {
            name: (partial(Pages._run_in_bulk, operation=one), name, f"{one.label} the selected")
            for name, one in self.operations.items()
            if one.in_bulk and self._may(request, one)
        }

    def _run_in_bulk(self, request: HttpRequest, rows: QuerySet[Any], *, operation: Operation) -> None:
        try:
            answer = once.run_once(request, lambda: self._run_for_each(request, operation, rows))
        except Refusal as refusal:
            self.message_user(request, worded(refusal), messages.ERROR)
        else:
            self.message_user(
                request, answer.message, messages.WARNING if answer.is_partial else messages.SUCCESS
            )

    def _run_for_each(self, request: HttpRequest, operation: Operation, rows: QuerySet[Any]) -> once.Answer:
        chosen = list(self.with_related(rows)[: MOST_IN_BULK + 1])
        if len(chosen) > MOST_IN_BULK:
            raise Invalid("", f"Select at most {MOST_IN_BULK} at a time.")
        refused: Counter[str] = Counter()
        for row in chosen:
            try:
                self._run(request, operation, row)
            except Refusal as refusal:
                refused[worded(refusal)] += 1
        told = [f"{operation.label}: done for {len(chosen) - refused.total()}."]
        told += [f"Refused for {count}: {reason}." for reason, count in refused.items()]
        return once.Answer(" ".join(told), self._list_url(), is_partial=bool(refused))

    def _follow(self, request: HttpRequest, operation: Operation, answer: once.Answer) -> HttpResponse:
        if answer.secret:
            return self.render(
                request, "hooklane/secret.html", title=operation.label, done=answer, back=answer.next_url
            )
        self.message_user(request, answer.message, messages.SUCCESS)
        return HttpResponseRedirect(answer.next_url)

    def _run(
        self, request: HttpRequest, operation: Operation, row: Model | None, form: OperationForm | None = None
    ) -> Done:
        done = operation.run(self, request, *([row] if row else []), **(form.arguments() if form else {}))
        if operation.name == "add":
            self.log_addition(request, done.made, done.message)
        elif operation.name == "delete":
            self.log_deletions(request, [row])  # type: ignore[arg-type]
            forget_in_history(self.model, [row.pk])  # type: ignore[union-attr]
        elif row:
            self.log_change(request, row, done.message)
        return done

    def _answer(
        self, request: HttpRequest, operation: Operation, row: Model | None, form: OperationForm, back: str
    ) -> once.Answer:
        done = self._run(request, operation, row, form)
        if operation.name == "delete":
            back = self._list_url()
        elif done.made and self.pages_of(request, type(done.made)):
            back = display.url_of(done.made)
        return once.Answer(done.message, back, done.secret)

    def _may(self, request: HttpRequest, operation: Operation) -> bool:
        return bool(getattr(self, f"has_{operation.permission}_permission")(request))

    def _list_url(self) -> str:
        return display.page_url(f"{self.opts.app_label}_{self.opts.model_name}") or reverse(
            f"{self.admin_site.name}:index"
        )

    def url_name(self, view: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{view}"


def _not_found() -> once.Answer:
    raise Http404
