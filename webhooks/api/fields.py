"""Serializers name and show a body's fields. Values are checked by the function that they are passed to."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from rest_framework import ISO_8601, serializers

from webhooks.db.times import aware
from webhooks.errors import Missing, Unknown
from webhooks.json_input import why_unknown
from webhooks.models import Endpoint
from webhooks.wording import snake_case


class Body(serializers.Serializer[Any]):
    """Each field stands for the attribute, and the argument, that has its name in snake_case."""

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        for name, field in fields.items():
            if not field.source and snake_case(name) != name:
                field.source = snake_case(name)
        return fields

    def arguments(self, sent: dict[str, Any]) -> dict[str, Any]:
        """A misspelt field is an error. Fields that are only read may be sent back, and are ignored."""
        self.check_names(sent)
        taken = {name: field for name, field in self.fields.items() if not field.read_only}
        for name, field in taken.items():
            if field.required and not self.partial and sent.get(name) in (None, ""):
                raise Missing(snake_case(name), "is required")
        return {snake_case(name): _read(field, sent[name]) for name, field in taken.items() if name in sent}

    def check_names(self, sent: dict[str, Any]) -> None:
        for name in sent:
            if name not in self.fields:
                place = ".".join(filter(None, [self.field_name, name[:100]]))
                raise Unknown(place, why_unknown(name, self.fields))


def _read(field: Any, value: Any) -> Any:
    """An integer may come as "7" or 7.0, since JavaScript has no 64-bit ones."""
    if isinstance(field, serializers.IntegerField):
        with suppress(serializers.ValidationError):
            return field.to_internal_value(value)
    elif isinstance(field, serializers.ListField) and isinstance(value, list):
        return [_read(field.child, item) for item in value]
    elif isinstance(field, Body) and isinstance(value, dict):
        field.check_names(value)
        return {name: _read(field.fields[name], member) for name, member in value.items()}
    return value


class Time(serializers.DateTimeField):
    """It is shown in UTC."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(format=ISO_8601, default_timezone=UTC, **kwargs)

    def to_representation(self, value: datetime) -> str:
        return super().to_representation(aware(value))


class EndpointUrl(serializers.CharField):
    """The serializer's context names the caller."""

    def get_attribute(self, instance: Endpoint) -> str | None:
        return self.context["caller"].url_of(instance) or None
