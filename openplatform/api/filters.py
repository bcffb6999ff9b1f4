"""Kinds of list filter. Each names its look-up, since a host project may change django-filter's default."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from django import forms
from django_filters import CharFilter, Filter, FilterSet, NumberFilter, TypedChoiceFilter
from drf_spectacular.utils import extend_schema_field

from openplatform.api.base import MAX_ID
from webhooks import validation

text_filter = partial(CharFilter, lookup_expr="exact")
BY_TIME = ("-created_at", "-pk")


@extend_schema_field({"type": "integer", "format": "int64", "minimum": 1, "maximum": MAX_ID})
class IdFilter(NumberFilter):
    field_class = forms.IntegerField

    def __init__(self, field_name: str, **options: Any) -> None:
        super().__init__(field_name, "exact", min_value=1, max_value=MAX_ID, **options)


class _TimeField(forms.Field):
    def to_python(self, value: Any) -> Any:
        try:
            # A + that wasn't escaped arrives as a space.
            return value and validation.moment(
                re.sub(r"(?<=:\d\d)([.,]\d+)? (?=\d\d:?(\d\d)?$)", r"\1+", value.strip())
            )
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


@extend_schema_field({"type": "string", "format": "date-time"})
class _TimeFilter(Filter):
    field_class = _TimeField


class SpanFilters(FilterSet):
    since = _TimeFilter("created_at", "gte")
    until = _TimeFilter("created_at", "lte")

    def is_valid(self) -> bool:
        if (
            super().is_valid()
            and all(span := [self.form.cleaned_data[name] for name in ("since", "until")])
            and span[0] > span[1]
        ):
            self.form.add_error("since", "must not be after until")
        return bool(super().is_valid())


class WordFilter(TypedChoiceFilter):
    def __init__(self, field_name: str, stored: Mapping[str, Any], **options: Any) -> None:
        """`stored` has the column's value for each of the API's words."""
        super().__init__(
            field_name,
            "exact",
            choices=[(word, word) for word in stored],
            coerce=stored.get,
            error_messages={"invalid_choice": f"must be one of {', '.join(stored)}"},
            **options,
        )
