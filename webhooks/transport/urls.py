"""The one reading of a URL that validation, the address guard, DNS, `Host` and SNI all share."""

import re
import socket
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple
from urllib.parse import quote

import idna

Address = IPv4Address | IPv6Address

LONGEST_URL = 4096
MASK = "***"
SHORTEST_SECRET_SEGMENT = 20
DEFAULT_PORTS = {"http": 80, "https": 443}

_URL = re.compile(r"(?ai:(https?))://([^/?#]*)([^#]*)(?:#.*)?")
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:\[\]]*)(?::([^:]*))?")
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
_ENDS_IN_NUMBER = re.compile(r"(?:^|\.)(?:[0-9]+|0x[0-9a-f]*)\.?$")
_USER_INFO = re.compile(r"(?<=//)[^/]*@")
_UP_TO_PATH = re.compile(r"(?:[A-Za-z]+:)?//[^/]*")
# A longer run of letters is far more often a token than a word.
_WORDS = re.compile(r"[a-z]{1,19}(?:[-_.]+[a-z]{1,19})*")
# What RFC 3986 allows in neither a path nor a query, and a percent sign that starts no escape.
_NEEDS_ESCAPE = re.compile(r"[^A-Za-z0-9._~!$&'()*+,;=:@/?%-]|%(?![0-9A-Fa-f]{2})")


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
    credentials: tuple[str, ...]  # What `mask_url` hides, both as written and as sent.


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
    url = _USER_INFO.sub(f"{MASK}@", url)
    path_start = match.end() if (match := _UP_TO_PATH.match(url)) else 0
    path = "/".join(MASK if _is_secret(segment) else segment for segment in url[path_start:].split("/"))
    query = "&".join(label + (value and MASK) for label, value in _query_parts(query))
    return url[:path_start] + path + question_mark + query + (fragment and f"#{MASK}")


@lru_cache(maxsize=4096)
def parse_url(url: str) -> Target:
    _check_characters(url)
    if not (match := _URL.fullmatch(url)):
        raise InvalidUrl("must start with http:// or https://")
    scheme, authority, path = match[1].lower(), match[2], match[3]
    if "@" in authority:
        raise InvalidUrl(
            "must not hold a user name or password; put credentials in `auth`, `headers` or `token`"
        )
    host, address, port = parse_authority(authority)
    parsed = Origin(scheme, host, port or DEFAULT_PORTS[scheme], address)
    host_header = parsed.url_host.removesuffix(".")
    if parsed.port != DEFAULT_PORTS[scheme]:
        host_header += f":{parsed.port}"
    sent_path = _escaped(path if path.startswith("/") else f"/{path}")
    return Target(parsed, host_header, sent_path, _credentials(path))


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


def _escaped(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: quote(match[0]), text)


def _credentials(path_and_query: str) -> tuple[str, ...]:
    path, _, query = path_and_query.partition("?")
    written = [*filter(_is_secret, path.split("/")), *(value for _, value in _query_parts(query) if value)]
    return tuple(dict.fromkeys([*written, *map(_escaped, written)]))


def _is_secret(segment: str) -> bool:
    return len(segment) >= SHORTEST_SECRET_SEGMENT and not _WORDS.fullmatch(segment)


def _query_parts(query: str) -> list[tuple[str, str]]:
    """Each parameter as (`name=`, value). A bare token, padded with `=` or not, is all value."""
    parts = []
    for parameter in query.split("&"):
        name, _, value = parameter.partition("=")
        parts.append((f"{name}=", value) if value.strip("=") else ("", parameter))
    return parts
