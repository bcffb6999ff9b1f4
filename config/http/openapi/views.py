import json
from functools import cache
from typing import Any

from django.http import HttpRequest, HttpResponse
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.renderers import OpenApiJsonRenderer
from drf_spectacular.views import SpectacularSwaggerView

from webhooks.api.bodies import JsonResponse
from webhooks.db.connections import borrowed_connection

from .catalogue import with_catalogue
from .examples import in_touring_order, safe_to_try

browser = SpectacularSwaggerView.as_view(url="/api/schema?for=browser", authentication_classes=())


@borrowed_connection()
def schema(request: HttpRequest) -> HttpResponse:
    document = safe_to_try(with_catalogue(_fixed_part()))
    return JsonResponse(in_touring_order(document) if request.GET.get("for") == "browser" else document)


@cache
def _fixed_part() -> dict[str, Any]:
    return dict(
        json.loads(
            OpenApiJsonRenderer().render(SchemaGenerator().get_schema(public=True), renderer_context={})
        )
    )
