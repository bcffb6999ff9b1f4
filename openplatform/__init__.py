"""The open platform's Python API: publishing, apps, keys, event types and subscriptions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openplatform.access.accounts import create_app, delete_app, update_app
    from openplatform.access.keys import IssuedKey, create_key, delete_key
    from openplatform.access.portal_links import portal_link, revoke_portal_links
    from openplatform.access.quotas import usage_of
    from openplatform.events.catalogue import delete_event_type, put_event_type
    from openplatform.events.erasing import delete_event
    from openplatform.events.publishing import Published, publish, publish_many
    from openplatform.subscriptions.deliveries import batch_retry, resend, retry
    from openplatform.subscriptions.jobs import catch_up, progress_of, recover, replay_missed
    from openplatform.subscriptions.pulls import PulledDelivery, acknowledge, pull
    from openplatform.subscriptions.subscriptions import (
        create_subscription,
        delete_subscription,
        regenerate_secret,
        send_test,
        update_subscription,
    )

__all__ = [
    "IssuedKey",
    "Published",
    "PulledDelivery",
    "acknowledge",
    "batch_retry",
    "catch_up",
    "create_app",
    "create_key",
    "create_subscription",
    "delete_app",
    "delete_event",
    "delete_event_type",
    "delete_key",
    "delete_subscription",
    "portal_link",
    "progress_of",
    "publish",
    "publish_many",
    "pull",
    "put_event_type",
    "recover",
    "regenerate_secret",
    "replay_missed",
    "resend",
    "retry",
    "revoke_portal_links",
    "send_test",
    "update_app",
    "update_subscription",
    "usage_of",
]
_MODULES = (
    "events.publishing",
    "events.catalogue",
    "access.accounts",
    "access.keys",
    "subscriptions.subscriptions",
    "subscriptions.pulls",
    "subscriptions.jobs",
    "subscriptions.deliveries",
    "access.quotas",
    "access.portal_links",
    "events.erasing",
)


def __getattr__(name: str) -> Any:
    # Django imports this package before models may be imported.
    if name in __all__:
        modules = (import_module(f"{__name__}.{module}") for module in _MODULES)
        globals()[name] = next(getattr(module, name) for module in modules if hasattr(module, name))
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
