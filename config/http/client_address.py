"""Where a login comes from, for locking out those who guess passwords."""

import re
from ipaddress import IPv6Address, ip_address, ip_network

from django.conf import settings
from django.http import HttpRequest

# Some proxies add the client's port.
_WITH_PORT = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+")
# One IPv6 subscriber has a whole network of this size to choose from.
IPV6_PREFIX = 64


def client_address(request: HttpRequest) -> str | None:
    """Each of our proxies adds its caller to X-Forwarded-For. All before that is the client's own text."""
    # A login made from Python comes from no address.
    if not (nearest := request.META.get("REMOTE_ADDR")):
        return None
    hops = [*request.headers.get("X-Forwarded-For", "").split(","), nearest]
    try:
        return _normalised(hops[-1 - settings.PROXY_COUNT].strip())
    except (IndexError, ValueError):
        return _normalised(nearest)


def _normalised(text: str) -> str:
    parts = _WITH_PORT.fullmatch(text)
    address = ip_address(parts[1] or parts[2] if parts else text)
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or ip_network((address.packed, IPV6_PREFIX), strict=False)[0])
    return str(address)
