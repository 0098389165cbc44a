"""A row's identity within its lineage: the canonical JSON of its wire `pk`."""

from collections.abc import Sequence
from itertools import chain

import msgspec

from tidegate.schemas.uniform import UniformRows
from tidegate.schemas.uplink import Row
from tidegate.schemas.values import Value, canonical
from tidegate.wire.keys import MAX_KEY_LENGTH, mirror_key

_encoder = msgspec.json.Encoder(order="sorted")


def row_key(pk: dict[str, Value]) -> str:
    """Return the key as compact JSON with sorted names, or as `#` and its SHA-256 if long."""
    text = _encoder.encode({name: _key_value(value) for name, value in pk.items()}).decode()
    return mirror_key(text)


def row_keys(rows: Sequence[Row]) -> list[str]:
    """Return `row_key` of each row, without a Python call per row where the keys are plain."""
    texts = rows.pks if isinstance(rows, UniformRows) else _plain_json([row.pk for row in rows])
    if texts and "\\u0000" not in "".join(texts) and max(map(len, texts)) <= MAX_KEY_LENGTH:
        return texts
    return [row_key(row.pk) for row in rows]


def _plain_json(pks: Sequence[dict[str, Value]]) -> list[str] | None:
    if pks and set(map(type, chain.from_iterable(map(dict.values, pks)))) <= {int, str}:
        return _encoder.encode_lines(pks).decode()[:-1].split("\n")
    return None


def _key_value(value: Value) -> Value:
    # To SQLite, 1.0 and 1 are one key, and some agents write either as the other.
    if isinstance(value, float) and value.is_integer() and -(2**63) <= value < 2**63:
        return int(value)
    return canonical(value)
