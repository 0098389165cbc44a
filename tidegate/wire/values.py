"""SQLite values as they are written on the wire."""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, Union

Value = Union[int, float, str, bytes, None]


_UNSAFE_TEXT = re.compile("[\0\udc80-\udcff]")
json_text = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode
# JSON escapes a line break inside a string, so these lines are a list's items.
_json_lines = json.JSONEncoder(separators=("\n", ":"), ensure_ascii=False, allow_nan=False).encode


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


def dump_rows(names: Sequence[str], rows: Sequence[Sequence[Value]]) -> list[bytes]:
    """Encode each row as a JSON object of wire values. Each needs one value for each name."""
    if not (names and rows):
        return [b"{}"] * len(rows)
    texts = _wire_lines(list(chain.from_iterable(rows))).split(b"\n")
    return (b"\n".join([_row_template(tuple(names))] * len(rows)) % tuple(texts)).split(b"\n")


def _wire_lines(values: list[Value]) -> bytes:
    """Return the JSON of each value on a line. Most need no tag, and so no call of `to_wire`."""
    with suppress(TypeError, ValueError):  # A BLOB, an infinity or invalid UTF-8.
        if b"\\u0000" not in (lines := _json_lines(values)[1:-1].encode()):
            return lines
    return _json_lines(list(map(to_wire, values)))[1:-1].encode()


@lru_cache(maxsize=256)
def _row_template(names: tuple[str, ...]) -> bytes:
    return b"{%s}" % b",".join([dumps(name).replace(b"%", b"%%") + b":%s" for name in names])


def _base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode("ascii")
