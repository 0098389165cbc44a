"""How much one read of the application's database takes. In rollback mode, writers wait for it."""

from __future__ import annotations

from ..settings.config import Config

READ_ROWS = 2048
READ_BYTES = 384 * 1024


def read_bytes(config: Config) -> int:
    """Return how much one read may queue."""
    return min(READ_BYTES, config.local_retention_bytes // 16 + 1)


def fill_limit(config: Config) -> int:
    """Return the size of the queues above which rows are left unread, so that deletes still fit."""
    return config.local_retention_bytes * 3 // 4
