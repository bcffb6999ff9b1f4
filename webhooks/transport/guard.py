"""The address guard: requests go to the public internet, and to exempted hosts, and nowhere else."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import NamedTuple

from django.core.exceptions import ImproperlyConfigured

from webhooks.conf import conf
from webhooks.transport.reply import Failure, Fault
from webhooks.transport.resolver import look_up
from webhooks.transport.urls import Address, InvalidUrl, Origin, parse_authority, parse_url

SAVE_LOOK_UP_SECONDS = 3

# Spelled out because `ipaddress.is_global` lets several through, and differs between Pythons.
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        "0.0.0.0/8",  # "this network"
        "10.0.0.0/8",  # private
        "100.64.0.0/10",  # carrier-grade NAT
        "127.0.0.0/8",  # loopback
        "168.63.129.16/32",  # Azure's host agent
        "169.254.0.0/16",  # link-local, with most clouds' metadata services
        "172.16.0.0/12",  # private
        "192.0.0.0/24",  # protocol assignments
        "192.0.2.0/24",  # documentation
        "192.88.99.0/24",  # 6to4 relays
        "192.168.0.0/16",  # private
        "198.18.0.0/15",  # benchmarking
        "198.51.100.0/24",  # documentation
        "203.0.113.0/24",  # documentation
        "224.0.0.0/3",  # multicast, reserved and broadcast
        "2001::/23",  # protocol assignments, with Teredo
        "2001:db8::/32",  # documentation
        "2002::/16",  # 6to4
        "3fff::/20",  # documentation
    )
]
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
_looks_up = ContextVar("looks_up", default=True)


class Exemption(NamedTuple):
    """Either a name, which starts with a dot if it is a suffix, or a network."""

    name: str = ""
    network: IPv4Network | IPv6Network | None = None
    port: int | None = None

    def covers(self, origin: Origin, address: Address) -> bool:
        if self.port not in (None, origin.port):
            return False
        if self.network is not None:
            return address in self.network or _unmapped(address) in self.network
        host = origin.host.removesuffix(".")
        return host.endswith(self.name) if self.name.startswith(".") else host == self.name


def is_public(address: Address) -> bool:
    address = _unmapped(address)
    if address in _NAT64:
        # On an IPv6-only network, this is how every IPv4 receiver is reached.
        address = IPv4Address(address.packed[-4:])
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return not any(address in network for network in _NOT_PUBLIC)


def permitted(origin: Origin, addresses: Sequence[Address]) -> list[Address]:
    """Those of the origin's addresses that may be connected to. Raises Failure if none may."""
    exempt = exemptions()
    allowed = [
        address
        for address in addresses
        if any(exemption.covers(origin, address) for exemption in exempt) or is_public(address)
    ]
    if not allowed:
        raise Failure(
            Fault.BLOCKED,
            f"the host {origin.host} is blocked, as its address is private or reserved; "
            "an operator can allow it in OPEN_WEBHOOK_ALLOWED_HOSTS",
        )
    return allowed


@contextmanager
def without_dns() -> Iterator[None]:
    """Meanwhile, `check_url` checks only numeric hosts."""
    token = _looks_up.set(False)
    try:
        yield
    finally:
        _looks_up.reset(token)


def check_url(url: str) -> None:
    """Refuse, on save, a URL that is known not to work. Each connection is checked again."""
    origin = parse_url(url).origin
    if not (origin.address or _looks_up.get()):
        return
    try:
        permitted(origin, [origin.address] if origin.address else look_up(origin.host, SAVE_LOOK_UP_SECONDS))
    except Failure as failure:
        if failure.fault in (Fault.BLOCKED, Fault.NO_SUCH_HOST):
            raise InvalidUrl(str(failure)) from None
    except OSError:
        pass  # A look-up that timed out or couldn't be made says nothing about the URL.


def exemptions() -> tuple[Exemption, ...]:
    return parse_exemptions("OPEN_WEBHOOK_ALLOWED_HOSTS", conf().allowed_hosts)


@lru_cache(maxsize=2)
def parse_exemptions(setting: str, entries: tuple[str, ...]) -> tuple[Exemption, ...]:
    parsed = []
    for entry in entries:
        try:
            parsed.append(_parse_exemption("".join(entry.split())))
        except ValueError:
            raise ImproperlyConfigured(
                f"{setting} is invalid: expected a host name, *.suffix, an IP address "
                f"or a CIDR range (all but the last may add :port), got {entry!r}"
            ) from None
    return tuple(parsed)


def _parse_exemption(entry: str) -> Exemption:
    if "/" in entry or (entry.count(":") > 1 and not entry.startswith("[")):
        return Exemption(network=ip_network(entry, strict=False))
    is_suffix = entry.startswith("*.")
    host, address, port = parse_authority(entry.removeprefix("*."))
    if address is None:
        return Exemption(name=("." if is_suffix else "") + host.removesuffix("."), port=port)
    if is_suffix:
        raise ValueError("an address has no subdomains")
    return Exemption(network=ip_network(address), port=port)


def _unmapped(address: Address) -> Address:
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
