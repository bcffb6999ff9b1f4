"""Hooklane's settings. Each is read from Django's settings, then from the environment."""

import math
import os
import re
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar
from urllib.parse import SplitResult, urlsplit

from cryptography.fernet import Fernet, MultiFernet
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver

from webhooks.transport.urls import clean_url, parse_url

T = TypeVar("T")

LONGEST_SECONDS = timedelta(days=366).total_seconds()


@dataclass(frozen=True)
class PortalConf:
    name: str
    logo_url: str
    color: str
    frame_ancestors: tuple[str, ...]
    base_url: str
    page_url: str


@dataclass(frozen=True, eq=False, repr=False)
class Conf:
    cipher: MultiFernet
    allowed_hosts: tuple[str, ...]
    auto_disable_failures: int
    app_retry_delays: tuple[timedelta, ...]
    task_retry_delays: tuple[timedelta, ...]
    timeout: float
    lease: float
    sweep_interval: float
    retention_days: int
    ca_bundle: str
    concurrency: int
    app_header_prefix: str
    task_header_prefix: str
    max_subscriptions: int
    proxy_url: str
    no_proxy: tuple[str, ...]
    standard_prefixes: tuple[str, ...]
    portal: PortalConf


@cache
def conf() -> Conf:
    loaded = Conf(
        cipher=read("WEBHOOK_ENCRYPTION_KEYS", _cipher, ""),
        allowed_hosts=read("OPEN_WEBHOOK_ALLOWED_HOSTS", items, ""),
        auto_disable_failures=read("OPEN_WEBHOOK_AUTO_DISABLE_FAILURES", whole_number(1), 5),
        app_retry_delays=read("OPEN_WEBHOOK_RETRY_DELAYS", _delays, "60,300,1800,10800,43200"),
        task_retry_delays=read("TASK_WEBHOOK_RETRY_DELAYS", _delays, "60,300,1800,7200,43200"),
        timeout=read("WEBHOOK_TIMEOUT", _seconds, 10),
        lease=read("WEBHOOK_LEASE", _seconds, 30),
        sweep_interval=read("WEBHOOK_SWEEP_INTERVAL", _seconds, 5),
        retention_days=read("WEBHOOK_RETENTION_DAYS", whole_number(0, 36_500), 30),
        ca_bundle=read("WEBHOOK_CA_BUNDLE", _ca_bundle, ""),
        concurrency=read("WEBHOOK_CONCURRENCY", whole_number(1, 100_000), 1200),
        app_header_prefix=read("OPEN_WEBHOOK_HEADER_PREFIX", _header_prefix, "X-Zenith"),
        task_header_prefix=read("TASK_WEBHOOK_HEADER_PREFIX", _header_prefix, "X-BeeOS"),
        max_subscriptions=read("OPEN_WEBHOOK_MAX_SUBSCRIPTIONS", whole_number(1), 1000),
        proxy_url=read("WEBHOOK_PROXY_URL", _proxy_url, ""),
        no_proxy=read("WEBHOOK_NO_PROXY", items, ""),
        standard_prefixes=read("OPEN_WEBHOOK_STANDARD_PREFIXES", _standard_prefixes, "webhook"),
        portal=PortalConf(
            name=read("OPEN_WEBHOOK_PORTAL_NAME", str, "Hooklane"),
            logo_url=read("OPEN_WEBHOOK_PORTAL_LOGO_URL", _logo_url, ""),
            color=read("OPEN_WEBHOOK_PORTAL_COLOR", _color, "#4f46e5"),
            frame_ancestors=read("OPEN_WEBHOOK_PORTAL_FRAME_ANCESTORS", _origins, ""),
            base_url=read("OPEN_WEBHOOK_PORTAL_BASE_URL", _page_url, ""),
            page_url=read("OPEN_WEBHOOK_PORTAL_PAGE_URL", _page_url, ""),
        ),
    )
    # OpenSSL would pass over a file that it cannot read, and deliveries would fail as untrusted.
    read_environment("SSL_CERT_FILE", _ca_bundle, "")
    if loaded.lease <= loaded.timeout:
        raise ImproperlyConfigured(
            f"WEBHOOK_LEASE ({loaded.lease:g}) must exceed WEBHOOK_TIMEOUT ({loaded.timeout:g}), "
            "or a request could outlive its lease."
        )
    return loaded


@receiver(setting_changed)
def _forget(**_: Any) -> None:
    conf.cache_clear()


def read(name: str, parse: Callable[[Any], T], default: Any) -> T:
    return _parsed(name, parse, getattr(settings, name, os.environ.get(name)), default)


def read_environment(name: str, parse: Callable[[Any], T], default: Any) -> T:
    return _parsed(name, parse, os.environ.get(name), default)


def _parsed(name: str, parse: Callable[[Any], T], value: Any, default: Any) -> T:
    if isinstance(value, str):
        value = value.strip()
    try:
        return parse(default if value in (None, "") else value)
    except (ValueError, TypeError, OSError) as error:
        raise ImproperlyConfigured(f"{name} is invalid: {error}") from None


def items(value: Any) -> tuple[str, ...]:
    parts = value.split(",") if isinstance(value, str) else value
    return tuple(text for part in parts if (text := str(part).strip()))


def whole_number(least: int, most: int = 2**31 - 1) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        if not str(value).isdecimal() or not least <= int(value) <= most:
            raise ValueError(f"expected a whole number from {least} to {most}, got {value!r}")
        return int(value)

    return parse


def _seconds(value: Any, *, allow_zero: bool = False) -> float:
    try:
        seconds = float(value)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= LONGEST_SECONDS or (seconds == 0 and not allow_zero):
        raise ValueError(f"expected a positive number of seconds, up to a year, got {value!r}")
    return seconds


def _delays(value: Any) -> tuple[timedelta, ...]:
    delays = tuple(timedelta(seconds=_seconds(item, allow_zero=True)) for item in items(value))
    if not delays:
        raise ValueError("expected comma-separated seconds, such as 60,300")
    return delays


def _cipher(value: Any) -> MultiFernet:
    if not items(value):
        raise ValueError(
            "it is required. Make a key with: "
            "python -c 'from cryptography.fernet import Fernet; print(Fernet.generate_key().decode())'"
        )
    return MultiFernet([Fernet(key) for key in items(value)])


def server_url(url: str, *schemes: str) -> SplitResult:
    """Its errors quote no part of the URL, which may hold a password."""
    with suppress(ValueError):
        parts = urlsplit(url)
        # A / ? or # in a password ends the host early, and the rest would be taken for a port or a path.
        is_whole = parts.port != 0 and ("@" in parts.netloc or "@" not in url) and "@" not in parts.path
        if parts.scheme in schemes and url.startswith(f"{parts.scheme}://") and is_whole and "#" not in url:
            return parts
    raise ValueError(
        f"expected {' or '.join(f'{scheme}://' for scheme in schemes)} and then user:password@host:port, "
        "with any / ? # @ [ ] in the password percent-encoded"
    )


def _ca_bundle(path: Any) -> str:
    if path:
        ssl.create_default_context(cafile=path)
    return str(path)


def _header_prefix(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]+(-[A-Za-z0-9]+)*-?", value):
        raise ValueError(f"expected the start of a header name, such as X-Acme, got {value!r}")
    return value.removesuffix("-")


def _standard_prefixes(value: Any) -> tuple[str, ...]:
    if not items(value):
        raise ValueError("expected comma-separated starts of header names, such as webhook,svix")
    return tuple(dict.fromkeys(_header_prefix(prefix).lower() for prefix in items(value)))


def _proxy_url(value: Any) -> str:
    if not value:
        return ""
    parts = server_url(value if "://" in value else f"http://{value}", "http")
    if parts.path.strip("/") or parts.query:
        raise ValueError("expected nothing after the host and the port")
    parse_url(f"http://{parts.netloc.rpartition('@')[2]}")
    return parts.geturl()


def _page_url(value: str) -> str:
    return value and clean_url(value)


def _logo_url(value: str) -> str:
    return value if re.match("/[^/]|data:image/", value) else _page_url(value)


def _color(value: str) -> str:
    if not (found := re.fullmatch("#?([0-9a-f]{3}|[0-9a-f]{6})", value.lower())):
        raise ValueError(f"expected a colour such as #4f46e5, got {value!r}")
    return "#" + "".join(digit * (6 // len(found[1])) for digit in found[1])


def _origins(value: Any) -> tuple[str, ...]:
    origins = tuple(word.removesuffix("/").lower() for item in items(value) for word in item.split())
    for origin in origins:
        if not re.fullmatch(r"'self'|https?://(\*\.)?[a-z0-9.-]+(:([0-9]+|\*))?", origin):
            raise ValueError(f"expected origins such as https://app.example.com, got {origin!r}")
    return origins
