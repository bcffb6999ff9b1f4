"""Kinds of list filter. Each names its look-up, since a host project may change django-filter's default."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django import forms
from django_filters import CharFilter, NumberFilter, TypedChoiceFilter, UUIDFilter
from drf_spectacular.utils import extend_schema_field

from openplatform.api.base import MAX_ID

text_filter = partial(CharFilter, lookup_expr="exact")
uuid_filter = partial(UUIDFilter, lookup_expr="exact")


@extend_schema_field({"type": "integer", "format": "int64", "minimum": 1, "maximum": MAX_ID})
class IdFilter(NumberFilter):
    field_class = forms.IntegerField

    def __init__(self, field_name: str) -> None:
        super().__init__(field_name, "exact", min_value=1, max_value=MAX_ID)


class WordFilter(TypedChoiceFilter):
    def __init__(self, field_name: str, stored: Mapping[str, Any]) -> None:
        """`stored` has the column's value for each of the API's words."""
        super().__init__(
            field_name,
            "exact",
            choices=[(word, word) for word in stored],
            coerce=stored.get,
            error_messages={"invalid_choice": f"must be one of {', '.join(stored)}"},
        )
