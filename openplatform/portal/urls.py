from django.urls import path, re_path

from openplatform.portal import app_pages, assets, changes, endpoints, logs, visits

app_name = "portal"

_PAGES = {
    "": endpoints.endpoints,
    "endpoints/new": changes.add,
    "endpoints/preview": changes.preview,
    "endpoints/<int:pk>": endpoints.endpoint,
    "endpoints/<int:pk>/edit": changes.edit,
    "endpoints/<int:pk>/test": changes.test,
    "endpoints/<int:pk>/catch-up": changes.catch_up,
    "endpoints/<int:pk>/retry": changes.retry,
    "endpoints/<int:pk>/rotate": changes.rotate,
    "endpoints/<int:pk>/disable": changes.disable,
    "endpoints/<int:pk>/delete": changes.delete,
    "events": logs.events,
    "events/<str:event_id>": logs.event,
    "deliveries": logs.deliveries,
    "deliveries/resend": changes.resend,
    "deliveries/<int:pk>": logs.delivery,
    "catalogue": app_pages.catalogue,
    "catalogue/<int:pk>": app_pages.event_type,
    "notices": app_pages.notices,
    "usage": app_pages.usage,
    "tasks": app_pages.tasks,
    "tasks/<int:pk>": app_pages.task,
}
urlpatterns = [
    path("assets/<str:name>", assets.asset, name="asset"),
    *(path(f"<str:token>/{route}", view, name=view.__name__) for route, view in _PAGES.items()),
    # So that no path with a link in it reaches Django's own 404, which logs it.
    re_path("^(?P<token>[^/]*)(?P<rest>.*)$", visits.elsewhere),
]
