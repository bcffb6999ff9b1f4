from importlib import import_module

from django.apps import AppConfig
from django.contrib.admin.apps import AdminConfig

# Importing these registers their chores.
REGISTERING_MODULES = ("config.sessions",)


class ServiceConfig(AppConfig):
    name = "config"

    def ready(self) -> None:
        for module in REGISTERING_MODULES:
            import_module(module)


class OperatorAdminConfig(AdminConfig):
    default_site = "config.admin_site.OperatorSite"
