"""Stamps: the evidence by which two rows are the same row, whatever their values.

A row's stamp is the number of its insert in the database's journal, and some bits of that entry's
random nonce. Another history of the same database has the same numbers, but other nonces. A
delete's stamp has only the number. 0 is no evidence.
"""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence

_NONCE_BYTES = 3
NONCE_BITS = 8 * _NONCE_BYTES
_NONCE_MASK = (1 << NONCE_BITS) - 1
# A stamp fits in a signed 64-bit integer.
MAX_SEQ = (1 << (63 - NONCE_BITS)) - 1
# Set if the key is known to have been free. Without it, the insert may have been a REPLACE.
KEY_WAS_FREE = 1


def stamp_of_insert(seq: int, nonce: int) -> int:
    return seq << NONCE_BITS | (nonce & _NONCE_MASK & ~KEY_WAS_FREE or 2)


def stamp_at(seq: int) -> int:
    """Return the stamp of a delete, or of a row that appeared without a journal entry."""
    return seq << NONCE_BITS


def seq_of(stamp: int) -> int:
    return stamp >> NONCE_BITS


def has_nonce(stamp: int) -> bool:
    return bool(stamp & _NONCE_MASK & ~KEY_WAS_FREE)


def pack_stamps(stamps: Sequence[int], are_deletes: Iterable[bool]) -> dict[str, object]:
    """Return the fields of a batch whose rows have these stamps."""
    ticks: list[int | None] = []
    nonces, last = bytearray(), 0
    for stamp, is_delete in zip(stamps, are_deletes):
        ticks.append(seq_of(stamp) - last if stamp else None)
        if stamp:
            last = seq_of(stamp)
            nonces += b"" if is_delete else (stamp & _NONCE_MASK).to_bytes(_NONCE_BYTES, "big")
    if not any(stamps):
        return {}
    return {"ticks": ticks, **({"nonces": base64.b64encode(nonces).decode()} if nonces else {})}


def unpack_stamps(
    ticks: Sequence[int | None], nonces: bytes, are_deletes: Sequence[bool]
) -> list[int]:
    """The reverse of `pack_stamps`, with the nonces decoded. Raises ValueError."""
    if len(ticks) != len(are_deletes):
        raise ValueError(f"there are {len(ticks)} ticks for {len(are_deletes)} rows")
    stamps, seq, used = [], 0, 0
    for tick, is_delete in zip(ticks, are_deletes):
        if tick is None:
            stamps.append(0)
            continue
        if not 0 < (seq := seq + tick) <= MAX_SEQ:
            raise ValueError(f"the ticks add up to {seq}, which is out of range")
        start, used = used, used + (0 if is_delete else _NONCE_BYTES)
        stamps.append(seq << NONCE_BITS | int.from_bytes(nonces[start:used], "big"))
    if used != len(nonces):
        raise ValueError(f"the nonces have {len(nonces)} bytes, and the rows need {used}")
    return stamps
