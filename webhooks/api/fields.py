"""Serializer parts that refuse what DRF would otherwise guess at or ignore."""

from datetime import UTC, datetime
from typing import Any, NoReturn

from rest_framework import ISO_8601, serializers

from webhooks.access import as_client_id
from webhooks.db.times import aware
from webhooks.json_input import why_unknown
from webhooks.models import Endpoint
from webhooks.time_input import read_time


class StrictSerializer(serializers.Serializer[Any]):
    """A misspelt field is an error. Fields that are only read may be sent back, and are ignored."""

    def to_internal_value(self, data: Any) -> Any:
        unknown = [name for name in data if name not in self.fields] if isinstance(data, dict) else []
        if unknown:
            raise serializers.ValidationError({unknown[0][:100]: why_unknown(unknown[0], self.fields)})
        return super().to_internal_value(data)


class Text(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            raise serializers.ValidationError("must be a string")
        return super().to_internal_value(data)


class ClientId(Text):
    def to_internal_value(self, data: Any) -> str:
        return super().to_internal_value(as_client_id(data))


class Choice(serializers.ChoiceField):
    def fail(self, key: str, **kwargs: Any) -> NoReturn:
        if key == "invalid_choice":
            raise serializers.ValidationError(f"must be one of {', '.join(self.choices)}")
        super().fail(key, **kwargs)


class Time(serializers.DateTimeField):
    """It is shown in UTC, and a time without a zone is refused as ambiguous."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(format=ISO_8601, default_timezone=UTC, **kwargs)

    def to_internal_value(self, value: Any) -> datetime:
        try:
            return read_time(value)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None

    def to_representation(self, value: datetime) -> str:
        return super().to_representation(aware(value))


class EndpointUrl(Text):
    """The serializer's context names the caller."""

    def get_attribute(self, instance: Endpoint) -> str:
        return self.context["caller"].url_of(instance)
