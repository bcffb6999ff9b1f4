"""Tells a name that doesn't exist from nameservers that are down, where `getaddrinfo` can't.

glibc reports what the last source in nsswitch.conf said. With `hosts: files dns myhostname`, as most
systemd hosts have it, that is "no such name" whatever became of the DNS query.
"""

import ctypes
import re
from pathlib import Path

NSSWITCH = Path("/etc/nsswitch.conf")

_SOURCE_AFTER_DNS = re.compile(rb"(?m)^\s*hosts\s*:[^#\n]*\b(?:dns|resolve)\b(?:[ \t]|\[[^\]]*\])+\w")

# From arpa/nameser.h and netdb.h.
_CLASS_IN, _TYPE_A, _TYPE_AAAA = 1, 1, 28
_HOST_NOT_FOUND, _NO_DATA = 1, 4


def outage_can_be_hidden() -> bool:
    try:
        return bool(_SOURCE_AFTER_DNS.search(NSSWITCH.read_bytes()))
    except FileNotFoundError:
        return False


def deny(name: str) -> bool:
    """Whether the nameservers themselves answer that the name has no address. Blocks its thread."""
    # glibc's own DNS client, so that the servers, search list and timeouts are those of `getaddrinfo`.
    library = ctypes.CDLL("libresolv.so.2")
    search = getattr(library, "res_search", None) or library["__res_search"]  # Its name before glibc 2.34.
    locate_error = library["__h_errno_location"]
    locate_error.restype = ctypes.POINTER(ctypes.c_int)
    answer = ctypes.create_string_buffer(4096)
    return all(
        search(name.encode(), _CLASS_IN, record_type, answer, len(answer)) < 0
        and locate_error().contents.value in (_HOST_NOT_FOUND, _NO_DATA)
        for record_type in (_TYPE_A, _TYPE_AAAA)
    )
