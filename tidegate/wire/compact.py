"""The parts of the compact format that both ends use. docs/reference/compact.md has the bytes."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Iterable
from enum import IntEnum

# Version 2 has another status and another answer.
VERSION = 2
# Tells a device that the cloud does not know a heading or a status that it referred to.
FORGET_ALL = b"\xfc"
# What a receipt may tell a table to do next. Its flags hold the position in this list.
NEXT_STEPS = ("continue", "resend", "snapshot")

MAX_BATCHES = 100
# Of a heading, and of a batch's other fields.
MAX_FIELDS_BYTES = 500_000
MAX_INFLATED_BYTES = 4 * 2**20
# What a row adds to the expanded size, and what each of its columns adds beside its name.
ROW_BYTES, COLUMN_BYTES = 50, 4

_HANDLE_BYTES = 6


class Marker(IntEnum):
    """A compact message's first byte. UTF-8 has none of these, so no JSON begins with one."""

    RELEASE = 0xF7
    BATCHES = 0xF8
    STATUS = 0xF9
    RECEIPT = 0xFA
    ANSWER = 0xFB
    DEFLATED = 0xFD
    STATUS_2 = 0xFE
    ANSWER_2 = 0xFF

    def begins(self, payload: bytes) -> bool:
        return bool(payload) and payload[0] == self


def handle_of(heading: bytes) -> int:
    """Return the number that stands for a heading once the cloud has it.

    It is a hash, so it cannot come to mean another heading after a restore or on a cloned device.
    """
    return int.from_bytes(hashlib.sha256(heading).digest()[:_HANDLE_BYTES], "big")


def deflate(text: bytes) -> bytes:
    """Compress a JSON message that may be larger than the broker takes."""
    return pack_numbers(Marker.DEFLATED, [len(text)]) + zlib.compress(text)


def pack_numbers(marker: Marker, numbers: Iterable[int]) -> bytes:
    """Return the marker, and then each number as unsigned LEB128."""
    packed = bytearray([marker])
    for number in numbers:
        rest = number
        while rest > 0x7F:
            packed.append(0x80 | rest & 0x7F)
            rest >>= 7
        packed.append(rest)
    return bytes(packed)


def unpack_numbers(payload: bytes) -> list[int]:
    """The reverse of `pack_numbers`, without the marker. Raises ValueError."""
    numbers, number, shift, start = [], 0, 0, 1
    for byte in payload[1:]:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if shift > 63:
            break
        if byte < 0x80:
            numbers.append(number)
            number, shift, start = 0, 0, start + shift // 7
    if shift:
        raise ValueError(f"the number at byte {start} is cut short, or has over 63 bits")
    return numbers
