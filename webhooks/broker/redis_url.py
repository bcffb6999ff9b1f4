"""Turns REDIS_URL into Celery's broker settings. No error quotes it, since it may hold a password."""

import inspect
import re
import ssl
from typing import Any
from urllib.parse import SplitResult, quote

from redis.connection import SSLConnection, parse_url

from webhooks.conf import server_url

TIMEOUTS = {"socket_timeout": 2, "socket_connect_timeout": 2}
# Without it, kombu takes any certificate.
VERIFIED = {"ssl_cert_reqs": "required"}

_TLS_SCHEMES = ("rediss", "valkeys", "sentinels")
_SCHEMES = ("redis", "valkey", "sentinel", *_TLS_SCHEMES, "unix")
_TLS_OPTIONS = [name for name in inspect.signature(SSLConnection).parameters if name.startswith("ssl_")]
_TRANSPORT_OPTIONS = [
    *TIMEOUTS,
    "socket_keepalive",
    "retry_on_timeout",
    "health_check_interval",
    "max_connections",
    "client_name",
]


def broker_settings(url: str) -> dict[str, Any]:
    """Empty for an empty URL."""
    if not url:
        return {}
    servers = _servers(url)
    first = servers[0]
    options = parse_url(f"redis://{first.netloc}?{first.query}")
    for name in ("host", "port"):
        options.pop(name, None)
    user, password = (quote(options.pop(name, ""), safe="") for name in ("username", "password"))
    login = f"{user}:{password}@" if user or password else ""
    database = _database(first, options.pop("db", None))
    tls = _tls(_take(options, _TLS_OPTIONS)) if first.scheme in _TLS_SCHEMES else {}
    transport = _take(options, _TRANSPORT_OPTIONS)
    addresses = [f"{login}{server.netloc.rpartition('@')[2]}/{database}" for server in servers]
    if first.scheme == "unix":
        broker_url = f"redis+socket://{login}{first.path}?virtual_host={database}"
    elif first.scheme.startswith("sentinel"):
        broker_url = ";".join(f"sentinel://{address}" for address in addresses)
        transport |= _sentinel_options(options, tls)
    else:
        broker_url = f"{'rediss' if tls else 'redis'}://{addresses[0]}"
    if options:
        raise ValueError(
            f"it has an option that does not apply. There are db, {', '.join(_TRANSPORT_OPTIONS)}; "
            "with TLS, redis-py's ssl_*; and with Sentinel, master_name, "
            "sentinel_username and sentinel_password"
        )
    return {"broker_url": broker_url, "broker_use_ssl": tls, "broker_transport_options": transport}


def _servers(url: str) -> list[SplitResult]:
    """The URL once for each of its hosts, of which only Sentinel's has several."""
    listed = re.fullmatch(r"(sentinels?://(?:[^/?]*@)?)([^/?]*)(.*)", url)
    urls = [listed[1] + host + listed[3] for host in listed[2].split(",")] if listed else [url]
    servers = [server_url(one, *_SCHEMES) for one in urls]
    for server in servers:
        if server.scheme == "unix":
            if server.hostname or not re.fullmatch("/[^;]+", server.path):
                raise ValueError("expected a socket's whole path, as in unix:///run/redis.sock?db=0")
        elif not re.fullmatch(r"[^,;\s]+", server.hostname or "") or not re.fullmatch(
            r"/?[0-9]*", server.path
        ):
            raise ValueError("expected a host and a database number, as in redis://host:6379/0")
    return servers


def _database(server: SplitResult, in_query: int | None) -> int:
    """The query's comes first, as it does for redis-py."""
    if in_query is None:
        return 0 if server.scheme == "unix" else int(server.path.lstrip("/") or 0)
    if in_query < 0:
        raise ValueError("db is a number from 0")
    return in_query


def _tls(given: dict[str, Any]) -> dict[str, Any]:
    tls = VERIFIED | given
    tls["ssl_cert_reqs"] = tls["ssl_cert_reqs"].lower().removeprefix("cert_")
    if tls["ssl_cert_reqs"] not in ("required", "optional", "none"):
        raise ValueError("ssl_cert_reqs is required, optional or none")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if "ssl_ca_certs" in tls:
            context.load_verify_locations(tls["ssl_ca_certs"])
        if "ssl_certfile" in tls:
            context.load_cert_chain(tls["ssl_certfile"], tls.get("ssl_keyfile"), tls.get("ssl_password", ""))
    except OSError as error:
        raise ValueError(f"its ssl_ca_certs, ssl_certfile or ssl_keyfile cannot be read: {error}") from None
    return tls


def _sentinel_options(options: dict[str, Any], tls: dict[str, Any]) -> dict[str, Any]:
    if "master_name" not in options:
        raise ValueError(
            "expected the master's name, as in sentinel://one:26379,two:26379/0?master_name=main"
        )
    login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    return {
        "master_name": options.pop("master_name"),
        "sentinel_kwargs": {**TIMEOUTS, **login, **tls, "ssl": bool(tls)},
    }


def _take(options: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}
