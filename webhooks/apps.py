from importlib import import_module
from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate

from webhooks.broker import host, installation, redis_url
from webhooks.broker.app import use_broker
from webhooks.conf import conf, read
from webhooks.transport.guard import exemptions, parse_exemptions


class WebhooksConfig(AppConfig):
    name = "webhooks"
    default_auto_field = "django.db.models.BigAutoField"

    hooklane_profiles = ("webhooks.taskhooks.profile.TaskProfile",)
    hooklane_chores = {
        "cleanup": "webhooks.engine.maintenance.cleanup.clean_up",
        "strays": "webhooks.engine.maintenance.strays.find_strays",
        "heartbeats": "webhooks.engine.monitoring.heartbeats.forget_dead_workers",
        "vacuum": "webhooks.engine.maintenance.vacuum.vacuum_and_analyse",
        "prune events": "webhooks.engine.maintenance.retention.EVENTS",
        "prune counters": "webhooks.engine.maintenance.retention.prune_counters",
        "prune hours": "webhooks.engine.maintenance.retention.prune_endpoint_hours",
        "prune submissions": "webhooks.pages.once.prune_submissions",
        "prune tasks": "webhooks.taskhooks.retention.TASKS",
        "prune queues": "webhooks.taskhooks.retention.QUEUES",
    }

    def ready(self) -> None:
        # Reads every setting, so that a bad one stops start-up.
        exemptions()
        parse_exemptions("WEBHOOK_NO_PROXY", conf().no_proxy)
        use_broker(_broker_settings())
        connection_created.connect(installation.read_name)
        # A host project's Celery app need not discover tasks.
        import_module("webhooks.tasks")
        post_migrate.connect(_schedule_sweep, sender=self)


def _broker_settings() -> dict[str, Any]:
    # Only the standalone service has this setting. A host project's REDIS_URL may be for anything.
    if hasattr(settings, "EMBEDDED"):
        return read("REDIS_URL", redis_url.broker_settings, "")
    return host.broker_settings(host.celery_conf())


def _schedule_sweep(using: str, apps: Any = None, **_: Any) -> None:
    # `flush` sends this signal too, without `apps`.
    if using == "default" and (not apps or {"webhooks", "django_celery_beat"} <= apps.app_configs.keys()):
        import_module("webhooks.engine.maintenance.sweep").schedule_sweep()
