"""The gate that every API call passes: its key, its scope and its app's quota."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from rest_framework.request import Request

from openplatform.access import gate_events, keys, quotas
from openplatform.access.quotas import Quota, Use
from openplatform.models import App
from webhooks.access import Caller
from webhooks.db import clock
from webhooks.db.statements import Statement
from webhooks.errors import Forbidden, RateLimited, Unauthorized

# A platform key is checked against the database this often, which bounds how long a revoked one works.
PLATFORM_KEY_SECONDS = 0.5

_FIND_KEY = Statement("""
    SELECT openplatform_apikey.id, CAST(scopes AS text),
           app.id, client_id, quota_qps, quota_daily, quota_monthly
    FROM openplatform_apikey LEFT JOIN openplatform_app AS app ON app.id = app_id
    WHERE digest = :digest AND revoked_at IS NULL AND deleted_at IS NULL
      AND (expires_at IS NULL OR expires_at > :now)
""")


@dataclass(frozen=True)
class AppCaller(Caller):
    tenant_id: int
    client_id: str
    quota: Quota
    # What this call has used of it.
    counted: list[Use] = field(default_factory=list)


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
        found = _FIND_KEY(digest=digest, now=clock.utc_now())
        if not found:
            raise Unauthorized("Authorization: the API key is unknown, expired or revoked")
        key_id, listed, app_id, client_id, *caps = found[0]
        scopes = frozenset(json.loads(listed))
        if app_id is not None:
            return AppCaller(app_id, client_id, scopes, Quota(*caps), key_id=key_id)
        caller = Caller(None, None, scopes, key_id=key_id)
        self._platform_keys[digest] = (now + PLATFORM_KEY_SECONDS, caller)
        return caller

    def admit(self, request: Request, caller: Caller, *, scopes: Sequence[str], essential: bool) -> None:
        if scopes and not caller.holds(*scopes):
            if isinstance(caller, AppCaller):
                now = clock.unix_time()
                _raise_events(caller, [gate_events.scope_denied(request, scopes[0], now)], now)
            raise Forbidden(f"The API key lacks the scope {scopes[0]}")
        if isinstance(caller, AppCaller):
            _use_quota(caller, essential=essential)

    def finish(self, request: Request, caller: Caller, status: int) -> None:
        if status < 400 or not isinstance(caller, AppCaller):
            return
        if status == 429:
            # A host project's own throttle may refuse a call that the gate has counted.
            quotas.give_back(caller.tenant_id, caller.counted)
        elif status != 403:
            now = clock.unix_time()
            _raise_events(caller, [gate_events.call_failed(request, status, now)], now)

    def tenant_of(self, client_id: str) -> int | None:
        return App.objects.filter(client_id=client_id).values_list("pk", flat=True).first()


def _use_quota(caller: AppCaller, *, essential: bool) -> None:
    now = clock.unix_time()
    uses, passed = quotas.count_call(caller.tenant_id, caller.quota, now, essential=essential)
    warnings = [event for use in uses if use.cap for event in gate_events.quota_warnings(use)]
    _raise_events(caller, warnings + [gate_events.quota_exceeded(use, now) for use in passed], now)
    if passed:
        last = max(passed, key=lambda use: use.ends_at)
        wait = math.ceil(last.ends_at - now)
        raise RateLimited(
            f"quota.{last.dimension}: the cap of {last.cap:,} is spent; try again in {wait:,} s",
            retry_after=wait,
        )
    caller.counted.extend(uses)


def _raise_events(caller: AppCaller, raised: Sequence[gate_events.GateEvent], now: float) -> None:
    gate_events.raise_events(caller.tenant_id, caller.client_id, raised, now)
