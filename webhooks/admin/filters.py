"""The filters beside a list. They are also the only look-ups that its URL accepts."""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from django import forms
from django.contrib.admin import ListFilter, SimpleListFilter
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from webhooks import validation
from webhooks.db.times import for_orm
from webhooks.pages.display import exact_time
from webhooks.pages.forms import TimeField
from webhooks.validation import typed_id

Choices = Iterable[tuple[str, str]]


def one_of(parameter: str, heading: str, conditions: Mapping[str, tuple[str, Q]]) -> type[SimpleListFilter]:
    """`conditions` has a label and a condition for each value."""
    choices = [(value, label) for value, (label, _) in conditions.items()]
    return _filter(
        parameter, heading, lambda _: choices, lambda value: conditions.get(value, ("", Q(pk__in=[])))[1]
    )


def by_value(field: str, heading: str, choices: Callable[[], Choices]) -> type[SimpleListFilter]:
    return _filter(field, heading, lambda _: choices(), lambda value: Q(**{field: value.replace("\0", " ")}))


def by_row(
    parameter: str, heading: str, names: QuerySet[Any, Any] | None, condition: Callable[[int], Q]
) -> type[SimpleListFilter]:
    """Links set it, and it shows only while set. `names` is a flat list of what to call each row."""

    def chosen(value: str | None) -> Choices:
        if not value:
            return []
        name = None if names is None else names.filter(pk=typed_id(value)).first()
        return [(value, str(name or f"Number {typed_id(value)}"))]

    return _filter(parameter, heading, chosen, lambda value: condition(typed_id(value)))


def since(parameter: str, heading: str, field: str) -> type[SimpleListFilter]:
    """Links set it, to a Unix time, and it shows only while set."""

    def moment(value: str) -> datetime:
        return for_orm(datetime.fromtimestamp(min(typed_id(value), 2**35), UTC))

    return _filter(
        parameter,
        heading,
        lambda value: [(value, exact_time(moment(value)))] if value else [],
        lambda value: Q(**{f"{field}__gte": moment(value)}),
    )


class SpanForm(forms.Form):
    since = TimeField(label="From", required=False)
    until = TimeField(label="To", required=False)

    def condition(self, name: str, value: Any) -> Q:
        return Q(**{"created_at__gte" if name == "since" else "created_at__lte": validation.moment(value)})


def typed(form_class: type[SpanForm]) -> type[ListFilter]:
    """Its values are typed into a form. While one is wrong, nothing matches."""

    class Filter(ListFilter):
        title = "typed values"
        template = "hooklane/typed_filter.html"
        parameter_names = list(form_class.base_fields)

        def __init__(self, request: HttpRequest, params: dict[str, Any], *others: Any) -> None:
            super().__init__(request, params, *others)
            given = {name: params.pop(name)[-1] for name in self.parameter_names if name in params}
            self.form = form_class(given, label_suffix="")

        def has_output(self) -> bool:
            return True

        def expected_parameters(self) -> list[Any]:
            return self.parameter_names

        def choices(self, changelist: Any) -> Any:
            """The other filters, for the form to keep."""
            return [
                (name, value) for name, value in changelist.params.items() if name not in self.form.fields
            ]

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            self.form.is_valid()
            for name, value in list(self.form.cleaned_data.items()):
                try:
                    queryset = queryset.filter(self.form.condition(name, value)) if value else queryset
                except ValueError as error:
                    self.form.add_error(name, str(error))
            return queryset.none() if self.form.errors else queryset

    return Filter


def parameters_of(list_filter: Iterable[Any]) -> list[str]:
    return [
        name for one in list_filter for name in getattr(one, "parameter_names", None) or [one.parameter_name]
    ]


def _filter(
    parameter: str, heading: str, choices: Callable[[str | None], Choices], condition: Callable[[str], Q]
) -> type[SimpleListFilter]:
    class Filter(SimpleListFilter):
        title = heading
        parameter_name = parameter

        def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
            return choices(self.value())

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            value = self.value()
            return queryset.filter(condition(value)) if value else queryset

    return Filter
