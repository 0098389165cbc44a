"""The messages that carry a publication's releases down. docs/reference/protocol.md has them."""

from __future__ import annotations

import json
import zlib
from typing import Any, NamedTuple

from .compact import Marker
from .values import dumps

# The `request_kind` of a device's report.
REPORT_KIND = "receive"

# Of a compressed chunk. With its head and its packet it stays under AWS IoT Core's 128 kB.
MIN_CHUNK_BYTES, MAX_CHUNK_BYTES = 1000, 120_000
# That one report may ask for.
MAX_CHUNKS = 4
# Of the tables that one device receives, and so also of its publications.
MAX_TABLES = 100
MAX_ROW_BYTES = 100_000
MAX_INFLATED_BYTES = 2**20

# Each kind of column, with the type that it has in a table that the agent makes.
COLUMN_TYPES = {
    "integer": "INTEGER",
    "real": "REAL",
    "text": "TEXT",
    "decimal": "TEXT",
    "blob": "BLOB",
}
PUT, DELETE = "put", "delete"
_RESERVED = ("sqlite_", "_tidegate_")


class Answer(NamedTuple):
    """What the cloud says to a report, or by itself when a device is behind."""

    # The report that it builds on. Without one, it only asks for a report.
    request_id: str | None = None
    # Whether there is more to fetch than `chunk`.
    more: bool = False
    # The publications of the report that no longer exist.
    gone: tuple[str, ...] = ()
    # Compressed JSON, which is the same for all devices that lack the same rows.
    chunk: bytes = b""
    # Whether the device lacks a release of its settings, and so should send no rows for now.
    settings: bool = False
    # Whether another answer to this report follows, with the next chunk.
    follows: bool = False

    def encode(self) -> bytes:
        head = {"request_id": self.request_id, "more": self.more, "gone": self.gone}
        head |= {"settings": self.settings, "follows": self.follows}
        said = {name: value for name, value in head.items() if value}
        return b"%c%s\n%s" % (Marker.RELEASE, dumps(said), self.chunk)

    @classmethod
    def decode(cls, payload: bytes) -> Answer:
        """Raises ValueError."""
        text, _, chunk = payload[1:].partition(b"\n")
        head = _parse(text)
        if not isinstance(gone := head.get("gone", []), list):
            raise ValueError("gone is not a list")
        more, settings, follows = (bool(head.get(name)) for name in ("more", "settings", "follows"))
        return cls(head.get("request_id"), more, tuple(map(str, gone)), chunk, settings, follows)


def inflate_chunk(chunk: bytes) -> dict[str, Any]:
    """Return a chunk's JSON. Raises ValueError if it is damaged or too large."""
    inflater = zlib.decompressobj()
    try:
        text = inflater.decompress(chunk, MAX_INFLATED_BYTES)
    except zlib.error as error:
        raise ValueError(f"its chunk is damaged: {error}") from None
    if not inflater.eof:
        raise ValueError("its chunk is cut short, or too large")
    return _parse(text)


def is_reserved(table: str) -> bool:
    """Return whether a table's name belongs to SQLite or to the agent."""
    return table.lower().startswith(_RESERVED)


def _parse(text: bytes) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    return document
