"""Which of Django's permissions Hooklane's pages ask for."""

from django.apps import apps
from django.contrib.admin import AdminSite

from webhooks.admin.pages import Pages


def rights_that_matter(site: AdminSite) -> set[str]:
    every = (site.get_model_admin(model) for model in apps.get_models() if site.is_registered(model))
    return {
        f"{pages.opts.app_label}.{verb}_{pages.opts.model_name}"
        for pages in every
        if isinstance(pages, Pages)
        for verb in ("view", *(operation.permission for operation in pages.operations.values()))
    }
