"""SQLite values as they are written on the wire, and the keys made of them."""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Union

Value = Union[int, float, str, bytes, None]

ROWID = "$rowid"

_UNSAFE_TEXT = re.compile("[\0\udc80-\udcff]")
_compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode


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
    return _compact(document).encode()


def key_text(pk: Mapping[str, Value]) -> str:
    """A row's identity: its `pk` as compact JSON, in which 1.0 is 1, as it is to SQLite."""
    return "{" + ",".join([f"{_compact(name)}:{_key_part(pk[name])}" for name in sorted(pk)]) + "}"


def parse_key(key: str) -> dict[str, Value]:
    """The reverse of `key_text`. Raises ValueError if it is no key."""
    pk = json.loads(key)
    if not isinstance(pk, dict):
        raise ValueError(f"{key!r} is not a key")
    return {name: from_wire(wire) for name, wire in pk.items()}


def is_key(text: str) -> bool:
    """Return whether `key_text` could have written this text."""
    try:
        return text != "{}" and key_text(parse_key(text)) == text
    except (ValueError, RecursionError):
        return False


def _key_part(value: Value) -> str:
    if isinstance(value, int):
        return str(value)
    if not isinstance(value, float) or math.isinf(value):
        return _compact(to_wire(value))
    if value.is_integer() and -(2**63) <= value < 2**63:
        return str(int(value))
    # Spelt as the cloud spells it, so that verify can name a row to it.
    digits, _, exponent = repr(value).partition("e")
    if exponent == "-05":
        return format(Decimal(repr(value)), "f")
    return f"{digits}e{int(exponent)}" if exponent else digits


def _base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode("ascii")
