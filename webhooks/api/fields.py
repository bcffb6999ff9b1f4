"""Serializer parts that refuse what DRF would otherwise guess at or ignore."""

from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Any, NoReturn

from rest_framework import ISO_8601, serializers


class StrictSerializer(serializers.Serializer[Any]):
    """A misspelt field is an error. Fields that are only read may be sent back, and are ignored."""

    def to_internal_value(self, data: Any) -> Any:
        unknown = [name for name in data if name not in self.fields] if isinstance(data, dict) else []
        if unknown:
            close = get_close_matches(unknown[0], list(self.fields), n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise serializers.ValidationError({unknown[0][:100]: f"unknown field{hint}"})
        return super().to_internal_value(data)


class Text(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            raise serializers.ValidationError("must be a string")
        return super().to_internal_value(data)


class Choice(serializers.ChoiceField):
    def fail(self, key: str, **kwargs: Any) -> NoReturn:
        if key == "invalid_choice":
            raise serializers.ValidationError(f"must be one of {', '.join(self.choices)}")
        super().fail(key, **kwargs)


class Time(serializers.DateTimeField):
    """RFC 3339. It is shown in UTC, and a time without a zone is refused as ambiguous."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(format=ISO_8601, input_formats=[ISO_8601], default_timezone=UTC, **kwargs)

    def enforce_timezone(self, value: datetime) -> datetime:
        if value.tzinfo is None:
            raise serializers.ValidationError("needs a time and a zone, as in 2030-01-31T09:00:00Z")
        return super().enforce_timezone(value)
