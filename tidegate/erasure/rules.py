"""Finds where a device's column went in the mirror, and takes it out of a message."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import NamedTuple, TypeAlias

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from tidegate.errors import Conflict
from tidegate.mirror.rules.mapping import (
    MAX_NAME_BYTES,
    RESERVED_COLUMNS,
    Choices,
    ColumnChoice,
    free_name,
)
from tidegate.schemas.envelope import without_bom
from tidegate.schemas.rejections import Code
from tidegate.wire.compact import Marker

Link: TypeAlias = tuple[str, str]
"""A device's name for a column, and a mirror column that has held it."""

_SUFFIXES_TRIED = 8
_object = msgspec.json.Decoder(dict[str, Raw]).decode
_list = msgspec.json.Decoder(list[Raw]).decode


class ErasedColumn(NamedTuple):
    source_table: str
    name: str
    erased_at: datetime
    erased_by: str


def leave_out_erased(
    choices: Choices, names: Collection[str], erased: Iterable[ErasedColumn]
) -> Choices:
    """Have a schema's erased columns ignored. Raises `Conflict` if a choice would mirror one."""
    columns = dict(choices.columns)
    for each in (each for each in erased if each.name in names):
        choice = columns.get(each.name, ColumnChoice())
        if not choice.ignore and choice != ColumnChoice():
            raise Conflict(
                f"the column {each.name!r} was erased by {each.erased_by} at"
                f" {each.erased_at:%Y-%m-%d %H:%M} UTC. Ignore it, or first let it in again with"
                " `tidegate columns readmit`"
            )
        columns[each.name] = ColumnChoice(ignore=True)
    return replace(choices, columns=columns)


def device_names(column: str, known: Collection[str], links: Collection[Link]) -> set[str]:
    """Return every name that devices have had for a column, given one of them or a mirror's name.

    Two names are the same column if a mirror column has held both, as after a rename.
    """
    names = {column} if column in known else {name for name, held in links if held == column}
    while True:
        shared = {held for name, held in links if name in names}
        if (more := {name for name, held in links if held in shared}) <= names:
            return names
        names |= more


def mirror_names(
    names: Collection[str], links: Collection[Link], present: Iterable[str]
) -> list[str]:
    """Return the columns of a mirror table that have held these device columns.

    Amendments by the first release left no links. Their columns are known by the names that a
    proposal or a change of type gives.
    """
    linked = {held for name, held in links if name in names}
    others = {held for _, held in links} - linked
    usual = set(linked)
    for name in names:
        suffixed: set[str] = set()
        for _ in range(_SUFFIXES_TRIED):
            suffixed.add(free_name(name, suffixed))
        usual |= suffixed
    return [
        column
        for column in present
        if column not in others
        and column not in RESERVED_COLUMNS
        and (column in usual or any(_is_retired(column, name) for name in usual))
    ]


def without_columns(payload: bytes, names: Collection[str]) -> bytes | None:
    """Take columns out of a batch's rows, and pad it to its old size, which counters rely on.

    All other values stay byte for byte. Returns None if the message is not shaped like a batch.
    """

    def clean_values(values: Raw) -> Raw:
        if bytes(values) == b"null":
            return values
        return _raw({name: value for name, value in _object(values).items() if name not in names})

    def clean_row(row: Raw) -> Raw:
        return _edit(row, ("row", "fields"), clean_values)

    def clean_rows(rows: Raw) -> Raw:
        return _raw([clean_row(row) for row in _list(rows)])

    try:
        cleaned = bytes(_edit(Raw(without_bom(payload)), ("rows",), clean_rows, required=True))
    except (ValueError, RecursionError):
        return None
    return cleaned.ljust(len(payload))


def without_any_trace(payload: bytes, names: Collection[str]) -> bytes | None:
    """Like `without_columns`, for a message of any shape. None means that it must be dropped.

    A message that has nothing of the columns is returned as it is.
    """
    # It is no UTF-8 text, so nobody can tell what it holds.
    if b"\0" in payload or Marker.BATCHES.begins(payload):
        return None
    if not mentions(payload, names):
        return payload
    cleaned = without_columns(payload, names)
    if cleaned is None or mentions(bytes(_object(cleaned)["rows"]), names):
        return None
    return payload if cleaned == without_columns(payload, ()) else cleaned


def may_quote(code: str, detail: str, names: Iterable[str]) -> bool:
    """Return whether the reason for a refusal may quote a value of these columns."""
    return code == Code.INTERNAL_ERROR or any(f".{name}`" in detail for name in names)


def mentions(text: bytes, names: Iterable[str]) -> bool:
    """Return whether any of the names occurs in the text as a JSON string."""
    spellings = (json.dumps(name, ensure_ascii=only) for name in names for only in (True, False))
    return any(spelling.encode() in text for spelling in spellings)


def _is_retired(column: str, name: str) -> bool:
    was_cut = len(column.encode()) > MAX_NAME_BYTES - 4
    if was_cut and re.search("_[0-9a-f]{8}$", column) and f"{name}_was_".startswith(column[:-9]):
        return True
    return bool(re.fullmatch(f"{re.escape(name)}_was_[a-z]+(_[0-9a-f]{{8}})?", column))


def _edit(
    text: Raw, keys: Collection[str], change: Callable[[Raw], Raw], *, required: bool = False
) -> Raw:
    fields = _object(text)
    if required and fields.keys().isdisjoint(keys):
        raise ValueError(f"it has none of {keys}")
    return _raw({key: change(value) if key in keys else value for key, value in fields.items()})


def _raw(value: object) -> Raw:
    return Raw(msgspec.json.encode(value))
