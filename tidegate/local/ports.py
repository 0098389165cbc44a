"""Loopback ports: choosing free ones, and telling when a kept one is taken."""

import secrets
import socket
from collections.abc import Collection

from tidegate.local.errors import StackError

HOST = "127.0.0.1"
# Below Linux's ephemeral range, or an outgoing connection could take a port while its part is down.
CANDIDATES = range(12000, 32000)


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port(besides: Collection[int] = ()) -> int:
    """Choose a free loopback port, and reserve it.

    No other call, in any process, returns the same port for as long as this process lives.
    """
    for _ in range(1000):
        # Not `random`: two processes that seeded it alike would choose the same ports.
        port = secrets.choice(CANDIDATES)
        if port not in besides and is_free(port) and _reserve(port):
            return port
    raise StackError(f"found no free port on {HOST}")


def _reserve(port: int) -> bool:
    """Claim a port against other calls of `free_port`, and say whether that succeeded.

    A port looks free until its server listens, which for a starting stack takes many seconds.
    """
    with socket.socket(socket.AF_UNIX) as token:
        try:
            token.bind(f"\0tidegate-port-{port}")  # An abstract name leaves no file behind.
        except OSError:
            return False
        token.detach()
    return True
