"""Which of Django's permissions Hooklane's pages ask for."""

from typing import Any

from django.apps import apps
from django.contrib.admin import AdminSite

from webhooks.admin.pages import Pages
from webhooks.errors import Invalid

VIEW_EVENTS = "webhooks.view_event"


def check_may_route_events(user: Any) -> None:
    """Whoever chooses where events go, or which do, can read them there."""
    if not user.has_perm(VIEW_EVENTS):
        raise Invalid("", f"Choosing where events go would grant more than you hold: you lack {VIEW_EVENTS}")


def rights_that_matter(site: AdminSite) -> set[str]:
    every = (site.get_model_admin(model) for model in apps.get_models() if site.is_registered(model))
    return {
        f"{pages.opts.app_label}.{verb}_{pages.opts.model_name}"
        for pages in every
        if isinstance(pages, Pages)
        for verb in ("view", *(operation.permission for operation in pages.operations.values()))
    }
