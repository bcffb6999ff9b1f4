"""For the views' OpenAPI annotations."""

from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiResponse, extend_schema_serializer, inline_serializer
from rest_framework.schemas.inspectors import DefaultSchema
from rest_framework.settings import api_settings

REFUSALS = {
    400: "The input breaks a rule. The message names the field and the cause.",
    401: "The key is missing, unknown, expired or revoked.",
    403: "The key lacks the scope, or the task is another app's.",
    404: "There is no such row.",
    409: "It conflicts with what is stored.",
    413: "The body is past its limit.",
    415: "The body's Content-Encoding is not gzip.",
    429: "The app's quota is spent. See Retry-After.",
    503: "The database is unavailable. Try again.",
}


def view_schema() -> Any:
    """None leaves our views out of a host project's document, where its generator can't read them."""
    generator: Any = api_settings.DEFAULT_SCHEMA_CLASS
    return DefaultSchema() if issubclass(generator, AutoSchema) else None


def shape(name: str, /, **fields: Any) -> Any:
    """Describes a body that a view builds or reads by hand. It is one object, on a list's route too."""
    return extend_schema_serializer(many=False)(type(inline_serializer(name, fields)))


def name_of(serializer: type) -> str:
    return serializer.__name__.removesuffix("Serializer")


def refusals(body: Any) -> dict[Any, Any]:
    return {status: OpenApiResponse(body, meaning) for status, meaning in REFUSALS.items()}
