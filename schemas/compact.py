"""The cloud's side of compact statuses and receipts. `decode_compact` reads the batches.

Each compact message stands for JSON messages, and the rest of the cloud sees only those.
docs/reference/compact.md describes the bytes.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, json
from msgspec.structs import replace

from tidegate.schemas.downlink import Receipt, TableReceipt
from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.uplink import MAX_TABLES, Status
from tidegate.wire.compact import (
    MAX_INFLATED_BYTES,
    NEXT_STEPS,
    Marker,
    deflate,
    pack_numbers,
    unpack_numbers,
)

_NUMBER = re.compile(rb"[\x80-\xff]{0,8}[\x00-\x7f]")
_STATUS_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")
_LONGEST_STATUS = 1 + 9 * (4 + 5 * 4 * MAX_TABLES)


class StatusDelta(Struct, frozen=True):
    """A status, given as what has changed since the one before."""

    previous_id: str
    request_id: str
    uptime_ms: int
    through: int
    counters: dict[int, list[int]]
    """By a table's position: `published_commit_seq`, `buffered_rows` and `buffered_bytes`. From
    version 2 on also `behind_ms` plus one, or 0 for none."""

    def apply_to(self, previous: Status | None) -> Status:
        """Return the whole status. Raises `Refused` unless `previous` is the one referred to."""
        if previous is None or previous.request_id != self.previous_id:
            detail = f"it refers to the status {self.previous_id}, which is not the last one here"
            raise Refused(Code.UNKNOWN_REFERENCE, detail)
        tables = list(previous.tables)
        for index, (published, rows, size, *behind) in self.counters.items():
            if index >= len(tables):
                raise _invalid(f"it has counters for table {index}, of {len(tables)} tables")
            tables[index] = replace(
                tables[index],
                published_commit_seq=published,
                buffered_rows=rows,
                buffered_bytes=size,
                behind_ms=behind[0] - 1 if any(behind) else None,
            )
        return replace(
            previous,
            request_id=self.request_id,
            uptime_ms=self.uptime_ms,
            through=self.through,
            tables=tables,
            report_id=previous.report_id and "",
        )


def declared_size(payload: bytes) -> tuple[int, int]:
    """Return the expanded size that a message declares, and where its body begins."""
    if not (found := _NUMBER.match(payload, 1)):
        raise _invalid("it does not begin with its expanded size")
    return _value(found[0]), found.end()


def expanded_size(payload: bytes, most: int) -> int:
    """Return the bytes that any payload counts for in a bound, without inflating it.

    That is its length or, for a compressed message, the size that it declares, up to `most`.
    """
    is_compressed = Marker.BATCHES.begins(payload) or Marker.DEFLATED.begins(payload)
    if is_compressed and (found := _NUMBER.match(payload, 1)):
        return max(len(payload), min(_value(found[0]), most))
    return len(payload)


def inflate(payload: bytes) -> bytes:
    """The reverse of `deflate`. Raises `Refused`."""
    size, start = declared_size(payload)
    if size > MAX_INFLATED_BYTES:
        raise Refused(Code.PAYLOAD_TOO_LARGE, f"it expands to over {MAX_INFLATED_BYTES} bytes")
    inflater = zlib.decompressobj()
    try:
        text = inflater.decompress(payload[start:], size + 1)
    except zlib.error as error:
        raise _invalid(f"its body is not zlib data: {error}") from None
    if len(text) != size or not inflater.eof:
        raise _invalid(f"its body does not have the {size} bytes that it declares")
    return text


def is_status_delta(payload: bytes) -> bool:
    return Marker.STATUS.begins(payload) or Marker.STATUS_2.begins(payload)


def decode_status_delta(payload: bytes) -> StatusDelta:
    """Decode a compact status, or raise `Refused`."""
    if len(payload) > _LONGEST_STATUS:
        raise Refused(Code.TOO_MANY_LINEAGES, f"it is over {_LONGEST_STATUS} bytes long")
    try:
        numbers = unpack_numbers(payload)
    except ValueError as error:
        raise _invalid(str(error)) from None
    head = 4 if Marker.STATUS_2.begins(payload) else 3
    if len(numbers) % (each := head + 1) != head:
        raise _invalid(f"it has {len(numbers)} numbers, and not {head} plus {each} for each table")
    previous_id, request_id, uptime_ms, *through = numbers[:head]
    counters = {numbers[at]: numbers[at + 1 : at + each] for at in range(head, len(numbers), each)}
    return StatusDelta(str(previous_id), str(request_id), uptime_ms, sum(through), counters)


def encode_receipt(receipt: Receipt, handles: Sequence[int | None]) -> bytes | None:
    """Encode the receipt for batches with these handles, or return None if it needs JSON."""
    named = [(h, table) for h, table in zip(handles, receipt.tables, strict=True) if h is not None]
    if len(named) < len(handles) or not _is_plain(receipt):
        return None
    version = min(table.state_version for table in receipt.tables)
    return pack_numbers(
        Marker.RECEIPT, [receipt.max_payload_bytes, version, *_entries(named, version)]
    )


def answer_payload(receipt: Receipt, status: Status) -> bytes:
    """Encode the answer to a status in the shortest way that the device has asked for."""
    if compact := encode_answer(receipt, status):
        return compact
    text = json.encode(receipt)
    return deflate(text) if status.deflate_answer else text


def encode_answer(receipt: Receipt, status: Status) -> bytes | None:
    """Encode the answer to a status, or return None if it needs JSON.

    It leaves out each table that stands where the status says, with nothing to do.
    """
    number, time = status.request_id or "", receipt.time or 0
    if not (receipt.compact_version and _STATUS_NUMBER.fullmatch(number) and _is_plain(receipt)):
        return None
    version = min((table.state_version for table in receipt.tables), default=1000 * time)
    differing = [
        (index, table)
        for index, (table, report) in enumerate(zip(receipt.tables, status.tables, strict=True))
        if (table.server_watermark, _flags(table), table.state_version)
        != (report.published_commit_seq, 0, version)
    ]
    head = [int(number), receipt.max_payload_bytes, version]
    if receipt.compact_version == 1:
        return pack_numbers(Marker.ANSWER, [*head, *_entries(differing, version)])
    # A version is the cloud's time in microseconds, or more.
    head.append(max(version // 1000 - time, 0))
    return pack_numbers(Marker.ANSWER_2, [*head, *_entries(differing, version)])


def _is_plain(receipt: Receipt) -> bool:
    """Return whether the compact format has a place for every field that is set."""
    tables = [
        TableReceipt(
            source_table=table.source_table,
            journal_epoch=table.journal_epoch,
            server_watermark=table.server_watermark,
            paused=table.paused,
            state_version=table.state_version,
            next=table.next,
        )
        for table in receipt.tables
    ]
    return receipt == Receipt(
        format_version=1,
        request_id=receipt.request_id,
        max_payload_bytes=receipt.max_payload_bytes,
        tables=tables,
        compact_version=receipt.compact_version,
        time=receipt.time,
    )


def _entries(tables: Iterable[tuple[int, TableReceipt]], version: int) -> Iterator[int]:
    for reference, table in tables:
        yield from (reference, table.server_watermark, _flags(table), table.state_version - version)


def _flags(table: TableReceipt) -> int:
    return 2 * NEXT_STEPS.index(table.next) + table.paused


def _value(number: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(number))


def _invalid(detail: str) -> Refused:
    return Refused(Code.INVALID_COMPACT, detail)
