"""Turns a relation's CSV into typed columns, and writes them as parts."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from tidegate.export.folder import Part, seal
from tidegate.export.models import Column
from tidegate.export.rules import digest_of

PART_ROWS = 250_000
_PART_BYTES = 256 * 2**20
_GROUP_BYTES = 16 * 2**20
_RANGE = pa.struct([("lower", pa.int64()), ("upper", pa.int64())])
_TYPES = {
    "text": pa.string(),
    "json": pa.json_(),
    "uuid": pa.uuid(),
    "ranges": pa.list_(_RANGE),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}


def _arrow_type(name: str) -> Any:
    if name.startswith("decimal("):
        return pa.decimal128(*map(int, name.removeprefix("decimal(")[:-1].split(",")))
    return _TYPES[name] if name in _TYPES else pa.type_for_alias(name)


def _from_hex(texts: Any, kind: Any) -> Any:
    digits = pc.replace_substring(pc.ascii_ltrim(texts, "\\x"), "-", "").to_pylist()
    return pa.array([None if each is None else bytes.fromhex(each) for each in digits], kind)


def _ranges(texts: Any) -> Any:
    """Read multiranges such as `{[1,5),[7,)}`. An open end is NULL."""
    # Each range ends with a parenthesis, so every list has an empty text after its last.
    pieces = pc.list_flatten(pc.split_pattern(pc.ascii_trim(texts, "{}"), ")"))
    pieces = pc.ascii_ltrim(pieces.filter(pc.not_equal(pieces, "")), ",")
    pairs = pc.split_pattern(pc.ascii_ltrim(pieces, "[("), ",")
    ends = [pc.list_element(pairs, place) for place in (0, 1)]
    ends = [pc.if_else(pc.equal(each, ""), None, each).cast(pa.int64()) for each in ends]
    counts = pc.count_substring(texts, ")").fill_null(0)
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(counts)])
    ranges = pa.StructArray.from_arrays(ends, fields=list(_RANGE))
    return pa.ListArray.from_arrays(offsets, ranges, mask=texts.is_null())


_FROM_TEXT: dict[str, Callable[[Any], Any]] = {
    "binary": lambda texts: _from_hex(texts, pa.binary()),
    "uuid": lambda texts: _from_hex(texts, pa.binary(16)).cast(pa.uuid()),
    "json": lambda texts: texts.cast(pa.json_()),
    "ranges": _ranges,
}
"""For the types that pyarrow's CSV reader lacks."""


class PartWriter:
    """Writes rows, which come in order of position, to new parts between the kept ones."""

    def __init__(self, folder: Path, columns: Sequence[Column], kept: Sequence[int]) -> None:
        self._path, self._columns, self._kept = folder / "unfinished", columns, sorted(kept)
        self._schema = pa.schema([(each.name, _arrow_type(each.type)) for each in columns])
        read = [pa.int64(), pa.int64()]
        read += [pa.string() if c.type in _FROM_TEXT else _arrow_type(c.type) for c in columns]
        self._names = [str(place) for place in range(len(read))]
        self._conversion = csv.ConvertOptions(
            column_types=dict(zip(self._names, read, strict=True)),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            true_values=["t"],
            false_values=["f"],
        )
        self._parts: list[Part] = []
        self._part: _OpenPart | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._part:
            self._part.abandon()

    def add(self, text: str) -> int:
        """Write whole rows of CSV, and return their number."""
        positions, hashes, table = self._parse(text.encode())
        count = len(positions)
        while len(positions):
            if self._part is None:
                start = positions[0].as_py()
                end = next((each for each in self._kept if each > start), 2**63 - 1)
                self._part = _OpenPart(self._path, self._schema, start, end)
            taken = self._part.take(positions, hashes, table)
            positions, hashes, table = positions[taken:], hashes[taken:], table[taken:]
            if len(positions):
                self._close_part()
        return count

    def finish(self) -> list[Part]:
        """Return the new parts. A relation with no rows gets one, which has its columns."""
        if not (self._part or self._parts or self._kept):
            self._part = _OpenPart(self._path, self._schema, 0, 0)
        self._close_part()
        return self._parts

    def _close_part(self) -> None:
        if self._part:
            self._parts.append(self._part.close())
            self._part = None

    def _parse(self, data: bytes) -> tuple[Any, Any, Any]:
        read = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=self._names, block_size=len(data), use_threads=False),
            csv.ParseOptions(newlines_in_values=True),
            self._conversion,
        )
        positions, hashes, *values = (each.combine_chunks() for each in read.columns)
        arrays = [
            _FROM_TEXT[column.type](each) if column.type in _FROM_TEXT else each
            for column, each in zip(self._columns, values, strict=True)
        ]
        return positions, hashes, pa.table(arrays, self._schema)


class _OpenPart:
    """The file that is being written, which takes the rows before the position `end`."""

    def __init__(self, path: Path, schema: Any, start: int, end: int) -> None:
        self._path, self._start, self._end = path, start, end
        self._file = path.open("wb")
        self._writer = parquet.ParquetWriter(self._file, schema, compression="zstd")
        self._group: list[Any] = []
        self._rows = self._hash_sum = self._bytes = self._written_bytes = 0

    def take(self, positions: Any, hashes: Any, table: Any) -> int:
        """Add the first rows, as many as belong here, and return their number."""
        room = PART_ROWS - self._rows if self._bytes < _PART_BYTES else 1
        if room <= len(positions):  # Rows of one position must stay in one part.
            self._end = min(self._end, positions[max(room, 1) - 1].as_py() + 1)
        count: int = pc.sum(pc.less(positions, self._end)).as_py()
        if count:
            self._rows += count
            self._hash_sum += pc.sum(hashes[:count].view(pa.uint64())).as_py()
            self._group.append(table[:count])
            self._bytes += self._group[-1].nbytes
        if self._bytes - self._written_bytes >= _GROUP_BYTES:
            self._write_group()
        return count

    def close(self) -> Part:
        with self._file, self._writer:
            self._write_group()
        return seal(self._path, self._start, digest_of(self._rows, self._hash_sum), self._rows)

    def abandon(self) -> None:
        with suppress(OSError, ValueError), self._file:
            self._writer.close()

    def _write_group(self) -> None:
        if self._group:
            self._writer.write_table(pa.concat_tables(self._group))
        self._group, self._written_bytes = [], self._bytes
