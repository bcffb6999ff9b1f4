from functools import cache

from django.http import HttpRequest, HttpResponse
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.renderers import OpenApiJsonRenderer
from drf_spectacular.views import SpectacularSwaggerView

browser = SpectacularSwaggerView.as_view(url="/api/schema", authentication_classes=())


def schema(request: HttpRequest) -> HttpResponse:
    return HttpResponse(_document(), "application/json")


@cache
def _document() -> bytes:
    return OpenApiJsonRenderer().render(SchemaGenerator().get_schema(public=True), renderer_context={})
