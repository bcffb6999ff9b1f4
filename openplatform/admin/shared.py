"""Filters that several pages use."""

from collections.abc import Callable

from django.contrib.admin import SimpleListFilter
from django.db.models import Q

from openplatform.models import App
from webhooks.admin import filters


def by_app(condition: Callable[[int], Q]) -> type[SimpleListFilter]:
    return filters.by_row("app", "app", App.objects.values_list("client_id", flat=True), condition)
