"""The admin's history, which names rows as they were called then."""

from collections.abc import Iterable

from django.apps import apps
from django.db.models import Model


def forget_in_history(model: type[Model], ids: Iterable[int]) -> None:
    """It keeps who acted on these rows and when, but no word of what they held."""
    if apps.is_installed("django.contrib.admin"):
        entries = apps.get_model("admin.LogEntry").objects.filter(
            content_type__app_label=model._meta.app_label,
            content_type__model=model._meta.model_name,
            object_id__in=list(map(str, ids)),
        )
        entries.update(object_repr="Erased", change_message="")
