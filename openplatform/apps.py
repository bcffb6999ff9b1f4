from importlib import import_module

from django.apps import AppConfig

# Importing these registers their chores, profiles and signal receivers.
REGISTERING_MODULES = (
    "openplatform.accounts",
    "openplatform.catalogue",
    "openplatform.mail",
    "openplatform.notices",
    "openplatform.profile",
    "openplatform.replays",
    "openplatform.retention",
)


class OpenPlatformConfig(AppConfig):
    name = "openplatform"
    verbose_name = "Open platform"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        for module in REGISTERING_MODULES:
            import_module(module)
