from importlib import import_module
from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate

from webhooks.transport.guard import exemptions

# Importing these registers their tasks, chores and profiles.
REGISTERING_MODULES = (
    "webhooks.taskhooks.profile",
    "webhooks.engine.retention",
    "webhooks.engine.upkeep",
    "webhooks.taskhooks.retention",
    "webhooks.tasks",
)


class WebhooksConfig(AppConfig):
    name = "webhooks"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        # Reads every setting, so that a bad one stops start-up.
        exemptions()
        for module in REGISTERING_MODULES:
            import_module(module)
        post_migrate.connect(_schedule_sweep, sender=self)


def _schedule_sweep(apps: Any, using: str, **_: Any) -> None:
    if using == "default" and {"webhooks", "django_celery_beat"} <= apps.app_configs.keys():
        import_module("webhooks.engine.sweeping").schedule_sweep()
