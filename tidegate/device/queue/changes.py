"""The changes that wait for a receipt, each stored as the JSON that goes into a batch."""

from __future__ import annotations

import os
import time
import uuid

# An upper bound on the bytes of a batch other than its heading and rows.
ENVELOPE_BYTES = 600


def encode_change(seq: int, op: str, key: str, row: bytes) -> bytes:
    """One element of a batch's `rows`."""
    return b'{"commit_seq":%d,"op":"%s","pk":%s,"row":%s}' % (seq, op.encode(), key.encode(), row)


def key_of(delete: bytes) -> str:
    """Return the key of a delete that `encode_change` made."""
    return delete.partition(b'"pk":')[2].removesuffix(b',"row":null}').decode()


def uuid7() -> str:
    """Return a new version 7 UUID."""
    # Nothing is ordered by the time in it, so a device with a wrong clock does no harm.
    raw = bytearray((time.time_ns() // 10**6 % 2**48).to_bytes(6, "big") + os.urandom(10))
    raw[6], raw[8] = 0x70 | raw[6] & 0x0F, 0x80 | raw[8] & 0x3F
    return str(uuid.UUID(bytes=bytes(raw)))
