"""Pages whose rows have a payload, which they show indented and offer byte for byte."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern, path

from webhooks.admin.logs import LogPages
from webhooks.pages import display


class PayloadPages(LogPages):
    def payload_of(self, row: Any) -> bytes:
        raise NotImplementedError

    def more_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.download)
        return [path("<int:pk>/payload/", view, name=self.url_name("payload"))]

    def details(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        named = {"title": "Payload", "url": self.operation_url("payload", row)}
        return {"document": display.document(self.payload_of(row)) | named}

    def download(self, request: HttpRequest, pk: int) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        if (row := self.get_object(request, str(pk))) is None:
            raise Http404
        disposition = f'attachment; filename="{self.opts.model_name}-{pk}.json"'
        return HttpResponse(
            self.payload_of(row), "application/json", headers={"Content-Disposition": disposition}
        )
