"""Which hosts are this machine, where a connection needs neither TLS nor a proxy."""

from __future__ import annotations


def is_loopback(host: str | None) -> bool:
    return host in ("127.0.0.1", "::1", "localhost")
