"""A network that holds loopback alone, as a peer may listen on every interface or call its makers."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

# From Linux's headers. Python has no names for them before 3.12.
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def keep_to_loopback() -> None:
    """Move this process, and all that it starts from now on, into a new network namespace."""
    if sys.platform != "linux":
        raise OSError("network namespaces need Linux")
    user, group = os.geteuid(), os.getegid()
    # Other users than root may make a network only inside a user namespace.
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET | (CLONE_NEWUSER if user else 0)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
