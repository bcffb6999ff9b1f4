"""What a contract decides for itself. The engine asks a profile, and never which contract it serves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import timedelta
from functools import cache
from typing import Any

from django.apps import apps
from django.utils.module_loading import import_string
from msgspec import Struct

from webhooks.credentials import Credentials
from webhooks.engine.leased_deliveries import LeasedDelivery, Target
from webhooks.transport.reply import Reply


class FinalFailure(Struct):
    delivery: LeasedDelivery
    error: str
    disabled_endpoint: bool = False


class Profile(ABC):
    name: str
    # Whether each endpoint's attempts are counted by the hour, for a chart of its own.
    counts_hours = False

    @abstractmethod
    def retry_delays(self) -> Sequence[timedelta]: ...

    @abstractmethod
    def request(
        self, delivery: LeasedDelivery, credentials: Credentials, now: float
    ) -> tuple[dict[str, str], bytes]:
        """The signed headers and the body of one attempt. It may raise the transport's Failure."""

    @abstractmethod
    def body(self, event_body: bytes, style: str, options: dict[str, Any]) -> bytes:
        """What `request` sends to an endpoint that is set so. For the log."""

    def is_permanent(self, target: Target, reply: Reply) -> bool:
        return False

    def is_gone(self, target: Target, reply: Reply) -> bool:
        """Whether this reply disables the endpoint at once."""
        return False

    def has_failed_enough(self, target: Target, *, in_a_row: int, seconds: float) -> bool:
        """Whether to disable it, by its final failures in a row and by how long it has been failing."""
        return False

    def prepare_to_disable(self, target: Target) -> bool:
        """Inside the transaction that disables it. False where that would have to wait for a lock."""
        return True

    def refusals(self, deliveries: Sequence[LeasedDelivery]) -> dict[int, str]:
        """By delivery id, why any of these may no longer be sent."""
        return {}

    def report_failures(self, failures: Sequence[FinalFailure]) -> None:  # noqa: B027 (optional)
        """Called inside the transaction that records them, so it must be quick."""


@cache
def profiles() -> dict[str, Profile]:
    """By name. Each app lists its own in its `apps.py`."""
    listed = (path for app in apps.get_app_configs() for path in getattr(app, "hooklane_profiles", ()))
    return {profile.name: profile for profile in (import_string(path)() for path in listed)}
