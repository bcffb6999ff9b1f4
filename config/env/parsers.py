"""Turns the text of an environment variable into Django's settings. A ValueError says what is wrong."""

import re
from email.utils import parseaddr
from typing import Any

import environ

from webhooks.conf import items, server_url

_HOST_PATTERN = re.compile(r"\*|[a-z0-9.-]*[a-z0-9]|\[[a-f0-9:.]+\]", re.IGNORECASE | re.ASCII)
_SMTP_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}


def required(value: str) -> str:
    if not value:
        raise ValueError("it is required when DATABASE_URL and REDIS_URL are set")
    return value


def switch(value: str) -> bool:
    if value.lower() not in ("true", "1", "false", "0"):
        raise ValueError(f"expected true or false, got {value!r}")
    return value.lower() in ("true", "1")


def log_level(value: str) -> str:
    if value.upper() not in ("DEBUG", "INFO", "WARNING", "ERROR"):
        raise ValueError("expected DEBUG, INFO, WARNING or ERROR")
    return value.upper()


def host_names(value: str) -> list[str]:
    """Django takes any text, and then refuses every request."""
    names = list(items(value))
    if not names or not all(map(_HOST_PATTERN.fullmatch, names)):
        raise ValueError(
            "expected host names without a scheme or port, such as hooks.example.com,.example.org"
        )
    return names


def mail_server(url: str) -> dict[str, Any]:
    if not url:
        return {}
    parts = server_url(url, *_SMTP_PORTS)
    if not parts.hostname or parts.query:
        raise ValueError("expected a host and no query, as in smtp+tls://user:password@host:587")
    server: dict[str, Any] = environ.Env.email_url_config(url)
    return server | {"EMAIL_PORT": parts.port or _SMTP_PORTS[parts.scheme]}


def mail_address(value: str) -> str:
    name, _, domain = parseaddr(value)[1].rpartition("@")
    if not (name and domain and value.isprintable()):
        raise ValueError(f"expected an address, such as Hooklane <hooks@example.com>, got {value!r}")
    return value
