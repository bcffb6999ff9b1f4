"""What a contract decides for itself. The engine asks a profile, and never which contract it serves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import timedelta

from msgspec import Struct

from webhooks.credentials import Credentials
from webhooks.engine.shipments import Shipment, Target
from webhooks.transport.reply import Reply


class FinalFailure(Struct):
    shipment: Shipment
    error: str
    disabled_endpoint: bool = False


class Profile(ABC):
    name: str

    @abstractmethod
    def retry_delays(self) -> Sequence[timedelta]: ...

    @abstractmethod
    def request(
        self, shipment: Shipment, credentials: Credentials, now: float
    ) -> tuple[dict[str, str], bytes]:
        """The signed headers and the body of one attempt."""

    def is_permanent(self, reply: Reply) -> bool:
        return False

    def is_gone(self, target: Target, reply: Reply) -> bool:
        """Whether this reply disables the endpoint at once."""
        return False

    def failure_limit(self) -> int | None:
        """How many final failures in a row disable an endpoint."""
        return None

    def refusals(self, shipments: Sequence[Shipment]) -> dict[int, str]:
        """By delivery id, why any of these may no longer be sent."""
        return {}

    def report_failures(self, failures: Sequence[FinalFailure]) -> None:  # noqa: B027 (optional)
        """Called inside the transaction that records them, so it must be quick."""


PROFILES: dict[str, Profile] = {}


def register(profile: Profile) -> None:
    PROFILES[profile.name] = profile
