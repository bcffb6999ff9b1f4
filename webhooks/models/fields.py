from typing import Any

from django.db import models

from webhooks import exact_json


class ExactJsonField(models.TextField):
    """Stored as text, as a JSONField would round numbers and, on PostgreSQL, reorder keys."""

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return value and exact_json.DECODER.decode(value)

    def to_python(self, value: Any) -> Any:
        return exact_json.DECODER.decode(value) if isinstance(value, str) else value

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else exact_json.dumps(value)

    def value_to_string(self, obj: models.Model) -> str:
        return exact_json.dumps(self.value_from_object(obj))
