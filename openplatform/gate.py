"""The gate that every API call passes."""

import time
from collections.abc import Sequence

from django.db.models import Q
from django.utils import timezone
from rest_framework.request import Request

from openplatform import keys
from openplatform.models import ApiKey, App
from webhooks.api.access import Caller
from webhooks.errors import Forbidden, Unauthorized

# A platform key is checked against the database this often, which bounds how long a revoked one works.
PLATFORM_KEY_SECONDS = 0.5


class AppGate:
    def __init__(self) -> None:
        self._platform_keys: dict[str, tuple[float, Caller]] = {}

    def identify(self, request: Request) -> Caller:
        scheme, _, key = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
        if scheme.lower() != "bearer" or not keys.KEY_FORMAT.fullmatch(key := key.strip()):
            raise Unauthorized("Authorization: send an API key as 'Bearer oag_...'")
        digest, now = keys.digest_of(key), time.monotonic()
        known = self._platform_keys.get(digest)
        if known and now < known[0]:
            return known[1]
        valid = ApiKey.objects.filter(Q(expires_at=None) | Q(expires_at__gt=timezone.now()), revoked_at=None)
        row = (
            valid.filter(digest=digest, app__deleted_at=None)
            .values_list("app", "app__client_id", "scopes")
            .first()
        )
        if row is None:
            raise Unauthorized("Authorization: the API key is unknown, expired or revoked")
        caller = Caller(row[0], row[1], frozenset(row[2]))
        if caller.tenant_id is None:
            self._platform_keys[digest] = (now + PLATFORM_KEY_SECONDS, caller)
        return caller

    def admit(self, request: Request, caller: Caller, *, scopes: Sequence[str], essential: bool) -> None:
        if scopes and caller.scopes.isdisjoint([*scopes, keys.EVERY_SCOPE]):
            raise Forbidden(f"The API key lacks the scope {scopes[0]}")

    def finish(self, request: Request, caller: Caller, status: int) -> None:
        pass

    def tenant_of(self, client_id: str) -> int | None:
        return App.objects.filter(client_id=client_id).values_list("pk", flat=True).first()
