"""SQLite values as they are written on the wire."""

from __future__ import annotations

import base64
import json
import math
import re
from typing import Any, Union

Value = Union[int, float, str, bytes, None]


_UNSAFE_TEXT = re.compile("[\0\udc80-\udcff]")
json_text = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode


def decode_text(raw: bytes) -> str:
    """Read TEXT without loss. SQLite stores any bytes, and Python's default would raise."""
    return raw.decode("utf-8", "surrogateescape")


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def is_unsafe(text: str) -> bool:
    """Whether text holds a NUL or invalid UTF-8, neither of which Postgres takes."""
    return _UNSAFE_TEXT.search(text) is not None


def to_wire(value: Value) -> Any:
    """Return a value's JSON form, tagged if it is a BLOB, an infinity or unsafe text."""
    if isinstance(value, str):
        return {"$text": _base64(encode_text(value))} if is_unsafe(value) else value
    if isinstance(value, bytes):
        return {"$blob": _base64(value)}
    if isinstance(value, float) and math.isinf(value):
        return {"$real": "Infinity" if value > 0 else "-Infinity"}
    return value


def from_wire(wire: Any) -> Value:
    """The reverse of `to_wire`. Raises ValueError for what SQLite could not have held."""
    if wire is None or isinstance(wire, (str, float)):
        return wire
    if isinstance(wire, int) and -(2**63) <= wire < 2**63:
        return wire
    if isinstance(wire, dict) and len(wire) == 1:
        ((tag, text),) = wire.items()
        if isinstance(text, str):
            if tag == "$blob":
                return base64.b64decode(text)
            if tag == "$text":
                return decode_text(base64.b64decode(text))
            if tag == "$real":
                return float(text)
    raise ValueError(f"{wire!r} is not a SQLite value")


def dumps(document: Any) -> bytes:
    """Encode as compact JSON in UTF-8."""
    return json_text(document).encode()


def _base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode("ascii")
