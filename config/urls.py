from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from . import PACKAGE
from .http import probes
from .http.metrics import MetricsViewSet
from .http.openapi import views as openapi

urlpatterns = [
    # First, as each task has a path of its own, which `config.wsgi` won't have cached.
    path("", include("webhooks.urls")),
    path("", include("openplatform.urls")),
    path("healthz", probes.healthz),
    path("readyz", probes.readyz),
    path("metrics", MetricsViewSet.as_view({"get": "list"})),
    path("api/schema", openapi.schema),
    path("api/docs", openapi.browser),
    path("admin/", admin.site.urls),
    path("", RedirectView.as_view(url="/admin/", http_method_names=["get", "head"])),
]

handler400 = f"{PACKAGE}.http.error_pages.bad_request"
handler404 = f"{PACKAGE}.http.error_pages.not_found"
handler500 = f"{PACKAGE}.http.error_pages.server_error"
