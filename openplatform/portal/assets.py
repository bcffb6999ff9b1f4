"""The portal serves its own style and scripts, so that it needs no other host and no `collectstatic`."""

import hashlib
from functools import lru_cache
from importlib.resources import files

from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_safe

from webhooks.conf import conf

_SOURCES = {
    "portal.css": ("text/css", [("webhooks", "hooklane/parts.css"), ("openplatform", "hooklane/portal.css")]),
    "portal.js": (
        "text/javascript",
        [("django_htmx", "django_htmx/htmx-2.min.js"), ("openplatform", "hooklane/portal.js")],
    ),
}


@login_not_required
@require_safe
def asset(request: HttpRequest, name: str) -> HttpResponse:
    if name not in _SOURCES:
        raise Http404
    headers = {"Cache-Control": "public, max-age=31536000", "X-Content-Type-Options": "nosniff"}
    return HttpResponse(
        _content(name, conf().portal.color), f"{_SOURCES[name][0]}; charset=utf-8", headers=headers
    )


def urls() -> dict[str, str]:
    """By kind. Each changes with its content."""
    return {
        name.removeprefix("portal."): reverse("openplatform:portal:asset", args=[name])
        + f"?v={_version(name, conf().portal.color)}"
        for name in _SOURCES
    }


@lru_cache(maxsize=4)
def _content(name: str, color: str) -> bytes:
    parts = [files(package).joinpath(f"static/{path}").read_bytes() for package, path in _SOURCES[name][1]]
    if name.endswith(".css"):
        parts.append(f":root {{ --brand: {color}; --on-brand: {_legible_on(color)}; }}".encode())
    return b"\n".join(parts)


@lru_cache(maxsize=4)
def _version(name: str, color: str) -> str:
    return hashlib.sha256(_content(name, color)).hexdigest()[:12]


def _legible_on(color: str) -> str:
    """Whichever of black and white has more contrast, by WCAG's formula."""
    channels = [value / 255 for value in bytes.fromhex(color[1:])]
    red, green, blue = (one / 12.92 if one <= 0.04045 else ((one + 0.055) / 1.055) ** 2.4 for one in channels)
    return "#000" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179 else "#fff"
