"""The base of Hooklane's own API views. It takes nothing from a host project's DRF settings."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl

from django.core.exceptions import TooManyFieldsSent
from django.db import transaction
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.utils.functional import cached_property
from rest_framework import exceptions
from rest_framework.parsers import JSONParser
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.serializers import BaseSerializer
from rest_framework.settings import api_settings
from rest_framework.views import APIView

from webhooks import json_input
from webhooks.access import Caller, gate
from webhooks.api import bodies
from webhooks.api.bodies import JsonResponse
from webhooks.api.fields import Body
from webhooks.api.schema import view_schema
from webhooks.db.connections import UNAVAILABLE, borrowed_connection
from webhooks.errors import Invalid, RateLimited, Refusal, Unknown

logger = logging.getLogger("hooklane.api")


class GuardedView(APIView):
    """Passes each call through the gate, and answers every failure in the envelope of `error_body`."""

    authentication_classes = ()
    permission_classes = ()
    throttle_classes = ()
    versioning_class = None
    parser_classes = (JSONParser,)
    renderer_classes = (JSONRenderer,)
    http_method_names = ["get", "post", "put", "patch", "delete", "head"]

    # By action, or for a plain view by method: the scopes of which a key needs one. None listed: any key.
    scopes: Mapping[str, Sequence[str]]
    caller: Caller

    # For OpenAPI: the heading of the view's operations, and the parts of its paths that are not plain text.
    schema = view_schema()
    tag: str
    path_types: Mapping[str, type] = {}

    def error_body(self, status: int, message: str, error: Exception) -> Any:
        raise NotImplementedError

    def spell(self, argument: str) -> str:
        """This API's name for a Python argument."""
        return argument

    def required_scopes(self) -> Sequence[str]:
        method = str(self.request.method).lower()
        return self.scopes[getattr(self, "action", None) or ("get" if method == "head" else method)]

    def is_essential(self) -> bool:
        """Whether the call goes through even when the app's quota is spent."""
        return False

    def is_free(self) -> bool:
        """Whether this caller needs neither a scope nor quota for the call."""
        return False

    def query_parameters(self) -> Collection[str]:
        """Those that this call takes."""
        return ()

    def check_query(self) -> None:
        known = self.query_parameters()
        for name, values in self.request.query_params.lists():
            if name not in known:
                raise Unknown(name[:100], json_input.why_unknown(name, known, "query parameter"))
            if len(values) > 1:
                raise Invalid(name, f"is given {len(values)} times, but takes one value")

    @property
    def query(self) -> dict[str, Any]:
        """An empty parameter, as a form sends it, counts as left out."""
        return {name: value for name, value in self.request.query_params.items() if str(value).strip()}

    def refuse_fields(self) -> None:
        """For a call that takes no body."""
        if bodies.has_body(self.request):
            self.arguments(Body)

    @property
    def body(self) -> dict[str, Any]:
        if isinstance(self._read, Refusal):
            raise self._read
        return self._read

    def peek(self) -> dict[str, Any]:
        """The body before the gate has admitted the call, whose refusal comes before a bad body's."""
        return {} if isinstance(self._read, Refusal) else self._read

    @cached_property
    def _read(self) -> dict[str, Any] | Refusal:
        """A body can be read only once, so a refusal is kept too."""
        try:
            return bodies.read_object(self.request)
        except Refusal as refusal:
            return refusal

    def show(self, serializer: type[BaseSerializer[Any]], instance: Any, *, many: bool = False) -> Any:
        return serializer(instance, many=many, context={"caller": self.caller}).data

    def arguments(self, body: type[Body], *, partial: bool = False) -> dict[str, Any]:
        """The body's fields, for the function that checks them and does the job."""
        return body(partial=partial).arguments(self.body)

    def validated(self, serializer: type[BaseSerializer[Any]], data: Any) -> Any:
        """For parameters that only this door has, such as those of paging."""
        checked = serializer(data=data)
        checked.is_valid(raise_exception=True)
        return checked.validated_data

    # A host's ATOMIC_REQUESTS would hold the lock on the app's count of calls for the whole call.
    @transaction.non_atomic_requests
    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with borrowed_connection():
            return super().dispatch(request, *args, **kwargs)

    def initialize_request(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Request:
        wrapped = super().initialize_request(request, *args, **kwargs)
        # DRF would look for these in the inner request at each use, and a publish uses them a dozen times.
        wrapped.META, wrapped.method = request.META, request.method
        return wrapped

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        self.format_kwarg = None
        self.caller = gate().identify(request)
        method = str(request.method)
        if method.lower() not in self.http_method_names or not hasattr(self, method.lower()):
            raise exceptions.MethodNotAllowed(method)
        if not self.is_free():
            gate().admit(request, self.caller, scopes=self.required_scopes(), essential=self.is_essential())
        json_input.check_text(list(kwargs.values()), name="path")
        if query := request.META.get("QUERY_STRING"):
            given = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
            json_input.check_text(dict(given), name="query")
            self.check_query()
        if method in ("GET", "HEAD", "DELETE"):
            self.refuse_fields()

    def handle_exception(self, exc: Exception) -> Any:
        status, message = (exc.status, exc.worded(self.spell)) if isinstance(exc, Refusal) else _describe(exc)
        headers = {}
        if status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        elif isinstance(exc, RateLimited):
            headers["Retry-After"] = str(exc.retry_after)
        elif status == 415:
            headers["Accept-Encoding"] = "gzip"
        elif status == 503:
            headers["Retry-After"] = "1"
        return JsonResponse(self.error_body(status, message, exc), status, headers=headers)

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        if hasattr(self, "caller"):
            gate().finish(request, self.caller, response.status_code)
        return super().finalize_response(request, response, *args, **kwargs)


def _describe(error: Exception) -> tuple[int, str]:
    if isinstance(error, exceptions.ValidationError):
        return Invalid.status, "; ".join(_field_errors(error.detail))
    if isinstance(error, exceptions.APIException):
        return error.status_code, str(error.detail)
    if isinstance(error, TooManyFieldsSent):
        return Invalid.status, "query: too many parameters"
    if isinstance(error, Http404):
        return 404, "Not found"
    if isinstance(error, UNAVAILABLE):
        logger.warning("the database is unavailable: %s", error)
        return 503, "The database is unavailable; try again"
    logger.error("a request failed", exc_info=error)
    return 500, "Internal error"


def _field_errors(detail: Any, path: str = "") -> Iterator[str]:
    if isinstance(detail, dict):
        for key, inner in detail.items():
            step = f"[{key}]" if isinstance(key, int) else f".{key}"
            yield from _field_errors(inner, path if key == api_settings.NON_FIELD_ERRORS_KEY else path + step)
    elif isinstance(detail, list):
        for inner in detail:
            yield from _field_errors(inner, path)
    else:
        yield f"{path.lstrip('.') or 'body'}: {detail}"
