"""The open platform: apps, keys, subscriptions, and `publish` and `publish_many`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openplatform.events.publishing import Published, publish, publish_many

__all__ = ["Published", "publish", "publish_many"]


def __getattr__(name: str) -> Any:
    # Django imports this package before models may be imported.
    if name in __all__:
        return getattr(import_module("openplatform.events.publishing"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
