from importlib import import_module
from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class OpenPlatformConfig(AppConfig):
    name = "openplatform"
    verbose_name = "Open platform"
    default_auto_field = "django.db.models.BigAutoField"

    hooklane_profiles = ("openplatform.subscriptions.profile.AppProfile",)
    hooklane_chores = {
        "deleted apps": "openplatform.access.app_removal.remove_deleted_apps",
        "broadcasts": "openplatform.events.broadcasts.advance_one",
        "replays": "openplatform.subscriptions.jobs.advance_a_job",
        "skipped events": "openplatform.subscriptions.jobs.hand_on_skipped_events",
        "idle subscriptions": "openplatform.subscriptions.pulls.delete_idle_subscriptions",
        "notice signals": "openplatform.notices.notices.send_signals",
        "notice mail": "openplatform.notices.mail.mail_owners",
        "prune notices": "openplatform.retention.NOTICES",
        "prune links": "openplatform.retention.LINKS",
        "prune jobs": "openplatform.retention.JOBS",
    }

    def ready(self) -> None:
        import_module("openplatform.subscriptions.defaults").check_defaults()
        post_migrate.connect(_add_built_in_types, sender=self)


def _add_built_in_types(using: str, apps: Any = None, **_: Any) -> None:
    # `flush` sends this signal too, without `apps`.
    if using == "default" and (not apps or _has_todays_types(apps)):
        import_module("openplatform.events.catalogue").add_built_in_types()


def _has_todays_types(apps: Any) -> bool:
    """A migration backwards leaves them out."""
    return "openplatform" in apps.app_configs and hasattr(
        apps.get_model("openplatform.EventType"), "archived"
    )
