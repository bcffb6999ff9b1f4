"""The gate, for a host project's own DRF views."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db import connection, transaction
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils.functional import cached_property
from rest_framework import exceptions
from rest_framework.request import Request
from rest_framework.views import APIView
from rest_framework.viewsets import ViewSetMixin

from openplatform.models import App
from webhooks.access import Caller, gate
from webhooks.errors import Forbidden, RateLimited, Unauthorized


class GateMixin(APIView):
    """Admits a call by its API key, uses its app's quota, and raises the gate's events.

    The view keeps the project's own parsers, renderers, throttles and exception handler.
    """

    # One scope for the whole view, or one for each action or lower-case method.
    required_scope: str | Mapping[str, str] = ""

    # The project's defaults are about its users, and a key is not one.
    authentication_classes: Any = ()
    permission_classes: Any = ()

    caller: Caller
    _admitted = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if ViewSetMixin in cls.__mro__[: cls.__mro__.index(GateMixin)]:
            raise ImproperlyConfigured(f"{cls.__name__} must list GateMixin before its viewset class")

    @classmethod
    def as_view(cls, *args: Any, **options: Any) -> Any:
        if not options.get("required_scope", cls.required_scope):
            raise ImproperlyConfigured(f"{cls.__name__} needs a required_scope")
        # The request's transaction begins after the gate instead, or its rollback would undo the count.
        return transaction.non_atomic_requests(super().as_view(*args, **options))

    @cached_property
    def app(self) -> App:
        """The caller's app. A platform key has none, so a view that asks for it answers 403."""
        app = App.objects.filter(pk=self.caller.tenant_id or 0).first()
        if app is None:
            raise exceptions.PermissionDenied("This call needs an app's key")
        return app

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        status = 500
        try:
            with ExitStack() as self._until_answered:
                response = super().dispatch(request, *args, **kwargs)
            status = response.status_code
            return response
        finally:
            if hasattr(self, "caller"):
                gate().finish(self.request, self.caller, status)

    def perform_authentication(self, request: Request) -> None:
        try:
            self.caller = gate().identify(request)
            gate().admit(request, self.caller, scopes=[self._scope_for(request)], essential=False)
        except Unauthorized as refusal:
            raise exceptions.AuthenticationFailed(str(refusal)) from None
        except Forbidden as refusal:
            raise exceptions.PermissionDenied(str(refusal)) from None
        except RateLimited as refusal:
            throttled = exceptions.Throttled(detail=str(refusal))
            throttled.wait = refusal.retry_after  # type: ignore[attr-defined]
            raise throttled from None
        self._admitted = True
        if connection.settings_dict["ATOMIC_REQUESTS"]:
            self._until_answered.enter_context(transaction.atomic())
        super().perform_authentication(request)

    def check_permissions(self, request: Request) -> None:
        # The browsable API asks this before it draws forms, with their rows to choose from, on a refusal.
        if not self._admitted:
            raise exceptions.PermissionDenied
        super().check_permissions(request)

    def get_authenticate_header(self, request: Request) -> str:
        return "Bearer"

    def _scope_for(self, request: Request) -> str:
        if isinstance(self.required_scope, str):
            return self.required_scope
        method = "get" if request.method == "HEAD" else str(request.method).lower()
        scope = self.required_scope.get(getattr(self, "action", "")) or self.required_scope.get(method)
        if not scope:
            raise exceptions.MethodNotAllowed(str(request.method))
        return scope
