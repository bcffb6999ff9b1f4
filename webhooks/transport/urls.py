"""The one reading of a URL that validation, the address guard, DNS, `Host` and SNI all share."""

import re
import socket
import string
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple
from urllib.parse import quote

import idna

Address = IPv4Address | IPv6Address

LONGEST_URL = 4096
MASK = "***"
DEFAULT_PORTS = {"http": 80, "https": 443}

_URL = re.compile(r"(?ai:(https?))://([^/?#]*)([^#]*)(?:#.*)?")
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:\[\]]*)(?::([^:]*))?")
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
_ENDS_IN_NUMBER = re.compile(r"(?:^|\.)(?:[0-9]+|0x[0-9a-f]*)\.?$")
_USER_INFO = re.compile(r"(?<=//)[^/]*@")


class InvalidUrl(ValueError):
    """Its message never quotes the path or the query, which may hold credentials."""


class Origin(NamedTuple):
    scheme: str
    host: str  # A lower-case ASCII name, or the usual spelling of an address.
    port: int
    address: Address | None  # Set when the host is numeric.

    @property
    def url_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host


class Target(NamedTuple):
    origin: Origin
    host_header: str
    path: str  # With the query, as the request line has it.
    query_values: tuple[str, ...]


def clean_url(text: str) -> str:
    url = text.strip()
    parse_url(url)
    scheme, _, rest = url.partition(":")
    return f"{scheme.lower()}:{rest}"


@lru_cache(maxsize=4096)
def origin(url: str) -> str:
    parsed = parse_url(url).origin
    return f"{parsed.scheme}://{parsed.url_host}:{parsed.port}"


@lru_cache(maxsize=4096)
def mask_url(url: str) -> str:
    """Hide whatever may be a credential. Takes any text, such as a receiver's `Location`."""
    url, _, fragment = url.partition("#")
    url, question_mark, query = url.partition("?")
    masked = "&".join(label + (value and MASK) for label, value in _query_parts(query))
    return _USER_INFO.sub(f"{MASK}@", url, count=1) + question_mark + masked + (fragment and f"#{MASK}")


@lru_cache(maxsize=4096)
def parse_url(url: str) -> Target:
    _check_characters(url)
    if not (match := _URL.fullmatch(url)):
        raise InvalidUrl("must start with http:// or https://")
    scheme, authority, path = match[1].lower(), match[2], match[3]
    if "@" in authority:
        raise InvalidUrl("must not hold a user name or password; put credentials in `headers` or `token`")
    host, address, port = parse_authority(authority)
    parsed = Origin(scheme, host, port or DEFAULT_PORTS[scheme], address)
    host_header = parsed.url_host.removesuffix(".")
    if parsed.port != DEFAULT_PORTS[scheme]:
        host_header += f":{parsed.port}"
    # A request line is ASCII. Everything that already is stays as it was written.
    path = quote(path if path.startswith("/") else f"/{path}", safe=string.punctuation)
    query_values = tuple(value for _, value in _query_parts(path.partition("?")[2]) if value)
    return Target(parsed, host_header, path, query_values)


def parse_authority(authority: str) -> tuple[str, Address | None, int | None]:
    """Split `host[:port]` into the canonical host, its address if it is numeric, and the port."""
    if not (match := _AUTHORITY.fullmatch(authority)):
        raise InvalidUrl("has an invalid host or port; an IPv6 address goes in [brackets]")
    host, port = match.groups()
    if not host:
        raise InvalidUrl("has no host")
    if port and not (port.isascii() and port.isdecimal() and 1 <= int(port) <= 65535):
        raise InvalidUrl("has an invalid port; it must be from 1 to 65535")
    address: Address | None
    if host.startswith("["):
        address = _ipv6(host[1:-1])
    else:
        host = _ascii_name(host)
        address = _ipv4(host) if _ENDS_IN_NUMBER.search(host) else None
    return host if address is None else str(address), address, int(port) if port else None


def _check_characters(url: str) -> None:
    if not url:
        raise InvalidUrl("must not be empty")
    if len(url) > LONGEST_URL:
        raise InvalidUrl(f"must be at most {LONGEST_URL} characters long")
    if "\\" in url:
        raise InvalidUrl("must not hold a backslash; write it as %5C")
    if " " in url:
        raise InvalidUrl("must not hold a space; write it as %20")
    if not url.isprintable():
        raise InvalidUrl("must not hold control or invisible characters")


def _ascii_name(host: str) -> str:
    name = host.lower()
    if not host.isascii():
        # Label by label, because IDNA would refuse an underscore in the ASCII ones.
        try:
            labels = idna.uts46_remap(host, std3_rules=False).split(".")
            name = ".".join(label if label.isascii() else idna.alabel(label).decode() for label in labels)
        except ValueError:
            raise InvalidUrl("has a host that is not a valid international domain name") from None
    if len(name.removesuffix(".")) > 253 or not _NAME.fullmatch(name):
        raise InvalidUrl("has an invalid host name")
    return name


def _ipv4(host: str) -> IPv4Address:
    # inet_aton reads every spelling that a resolver would: 2130706433, 0x7f.1, 0177.0.0.1.
    try:
        return IPv4Address(socket.inet_aton(host.removesuffix(".")))
    except OSError:
        raise InvalidUrl("has a numeric host that is not a valid IPv4 address") from None


def _ipv6(host: str) -> IPv6Address:
    try:
        address = IPv6Address(host)
    except ValueError:
        raise InvalidUrl("has an invalid IPv6 address") from None
    if address.scope_id:
        raise InvalidUrl("must not have a zone in its IPv6 address")
    return address


def _query_parts(query: str) -> list[tuple[str, str]]:
    """Each parameter as (`name=`, value). A bare token, padded with `=` or not, is all value."""
    parts = []
    for parameter in query.split("&"):
        name, _, value = parameter.partition("=")
        parts.append((f"{name}=", value) if value.strip("=") else ("", parameter))
    return parts
