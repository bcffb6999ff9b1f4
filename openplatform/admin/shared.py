"""Form fields and filters that several pages use."""

from collections.abc import Callable
from datetime import timedelta

from django.contrib.admin import SimpleListFilter
from django.db.models import Q
from django.utils import timezone

from openplatform.models import App
from webhooks.admin import filters
from webhooks.pages.forms import OperationForm, TimeField


class SpanForm(OperationForm):
    since = TimeField(initial=lambda: timezone.now() - timedelta(days=1))
    until = TimeField(required=False, help_text="Empty means now.")


def by_app(condition: Callable[[int], Q]) -> type[SimpleListFilter]:
    return filters.by_row("app", "app", App.objects.values_list("client_id", flat=True), condition)
