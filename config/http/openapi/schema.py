"""What every operation has in common. The views import this as they load, so it must not import them."""

import re
from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter


class HooklaneSchema(AutoSchema):
    view: Any

    @property
    def action(self) -> str:
        return getattr(self.view, "action", self.method.lower())

    def get_operation_id(self) -> str:
        return f"{self.view.tag.lower().replace(' ', '_')}_{self.action}"

    def get_tags(self) -> list[str]:
        return [self.view.tag]

    def get_description(self) -> str:  # type: ignore[override]
        scopes = getattr(self.view, "scopes", {}).get(self.action)
        return f"Needs the scope {' or '.join(f'`{scope}`' for scope in scopes)}." if scopes else ""

    def get_auth(self) -> list[dict[str, Any]]:
        return [{"key": []}]

    def get_override_parameters(self) -> list[Any]:
        return [
            OpenApiParameter(name, self.view.path_types.get(name, str), OpenApiParameter.PATH)
            for name in re.findall(r"{(\w+)}", self.path)
        ]


def add_probes(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """They are plain Django views, which the generator doesn't see."""
    report = {"type": "object", "required": ["status"], "properties": {"status": {"type": "string"}}}
    answer = {"description": "A report.", "content": {"application/json": {"schema": report}}}
    for name, summary, statuses in (
        ("healthz", "Whether the process serves", ["200"]),
        ("readyz", "Whether the database answers, and how the rest stands", ["200", "503"]),
    ):
        operation = {"operationId": name, "summary": summary, "tags": ["Service"]}
        result["paths"][f"/{name}"] = {"get": operation | {"responses": dict.fromkeys(statuses, answer)}}
    return result


def mend_any_json(result: Any, **_: Any) -> Any:
    """For any JSON or null, the generator writes a `oneOf` that null fails by matching both."""
    if isinstance(result, list):
        return [mend_any_json(one) for one in result]
    if not isinstance(result, dict):
        return result
    return {
        key: mend_any_json(one)
        for key, one in result.items()
        if (key, one) != ("oneOf", [{}, {"type": "null"}])
    }
