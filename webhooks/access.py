"""Who is calling. The gate that decides it is named by the setting HOOKLANE_GATE."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Protocol, TypeVar

from django.conf import settings
from django.db.models import Model, QuerySet
from django.utils.module_loading import import_string
from rest_framework.request import Request

from webhooks.models import Endpoint

M = TypeVar("M", bound=Model)

VIEW_WEBHOOKS = "open:webhook:view"
MANAGE_WEBHOOKS = "open:webhook:manage"
WRITE_TASKS = "open:task:write"
# Held by a platform key that was made with no list of scopes. It covers a host project's scopes too.
EVERY_SCOPE = "*"


@dataclass(frozen=True)
class Caller:
    """An app, or the platform, which has no `tenant_id`."""

    tenant_id: int | None
    client_id: str | None
    scopes: frozenset[str]
    # Its API key's, where it has one.
    key_id: int | None = field(default=None, kw_only=True)

    def own(self, rows: QuerySet[M], tenant_field: str) -> QuerySet[M]:
        """For a subject's `visible_to(caller)`, which is how every door reads rows."""
        return rows if self.tenant_id is None else rows.filter(**{tenant_field: self.tenant_id})

    def holds(self, *any_of: str) -> bool:
        return not self.scopes.isdisjoint([*any_of, EVERY_SCOPE])

    def url_of(self, endpoint: Endpoint) -> str:
        """A URL can be a credential, so only a caller who may change it sees it whole."""
        return endpoint.url_or_masked if self.holds(MANAGE_WEBHOOKS) else endpoint.masked_url


# Whom the admin calls as. Django's permissions decide which pages an operator gets.
PLATFORM = Caller(None, None, frozenset([EVERY_SCOPE]))


class Gate(Protocol):
    def identify(self, request: Request) -> Caller:
        """Raises Unauthorized."""

    def admit(self, request: Request, caller: Caller, *, scopes: Sequence[str], essential: bool) -> None:
        """Any one of `scopes` will do. Raises Forbidden, or RateLimited unless the call is essential."""

    def finish(self, request: Request, caller: Caller, status: int) -> None:
        """Follows every call whose caller was identified."""

    def tenant_of(self, client_id: str) -> int | None: ...


def as_client_id(given: Any) -> Any:
    """Many platforms number their customers, so an integer is read as its digits."""
    return str(given) if type(given) is int else given


def gate() -> Gate:
    return _load(getattr(settings, "HOOKLANE_GATE", "openplatform.access.gate.AppGate"))


@cache
def _load(path: str) -> Any:
    return import_string(path)()
