"""A row's key: the canonical JSON of its `pk`.

The cloud writes the same text with msgspec, which is faster. A test holds the two equal.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from .values import Value, from_wire, is_unsafe, json_text, to_wire

ROWID = "$rowid"
MAX_KEY_LENGTH = 200


def key_text(pk: Mapping[str, Value]) -> str:
    """A row's identity: its `pk` as compact JSON, in which 1.0 is 1, as it is to SQLite."""
    return "{" + ",".join([f"{json_text(name)}:{_key_part(pk[name])}" for name in sorted(pk)]) + "}"


def key_texts(columns: Mapping[str, Sequence[Value]]) -> list[str]:
    """Return the `key_text` of many rows, whose keys are given by column."""
    names = sorted(columns)
    template = "{" + ",".join([json_text(name).replace("%", "%%") + ":%s" for name in names]) + "}"
    return [template % parts for parts in zip(*[_key_parts(columns[name]) for name in names])]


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


def mirror_key(key: str) -> str:
    """Return the mirror's `_key` for a key: the key itself, or `#` and its SHA-256 if long."""
    return key if len(key) <= MAX_KEY_LENGTH else f"#{hashlib.sha256(key.encode()).hexdigest()}"


def _key_parts(values: Sequence[Any]) -> Iterable[object]:
    types = set(map(type, values))
    if types == {int}:
        return values
    is_plain_text = types == {str} and not is_unsafe("".join(values))
    return map(json_text if is_plain_text else _key_part, values)


def _key_part(value: Value) -> str:
    if isinstance(value, int):
        return str(value)
    if not isinstance(value, float) or math.isinf(value):
        return json_text(to_wire(value))
    if value.is_integer() and -(2**63) <= value < 2**63:
        return str(int(value))
    # Spelt as the cloud spells it, so that verify can name a row to it.
    digits, _, exponent = repr(value).partition("e")
    if exponent == "-05":
        return format(Decimal(repr(value)), "f")
    return f"{digits}e{int(exponent)}" if exponent else digits
