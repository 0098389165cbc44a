"""Decodes ingress records, in two steps.

`read` runs before the transaction begins, so it holds no lock. `expand_compact` runs inside it,
since a compact message needs the source's policy and what the device sent earlier.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from tidegate.db.connections import storable
from tidegate.ingest.store import compact
from tidegate.ingest.store.compact import Reference
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.schemas.batch import Batch
from tidegate.schemas.compact import StatusDelta, decode_status_delta, inflate, is_status_delta
from tidegate.schemas.decode import Message, Origin, decode, read_origin
from tidegate.schemas.decode_compact import (
    PackedBatch,
    SizeBudget,
    decode_batch,
    envelope_of,
    readable,
    split_batches,
)
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.uplink import Status
from tidegate.topics.mqtt import Up, is_name
from tidegate.wire.compact import Marker

log = logging.getLogger(__name__)


class Unreadable(Refused):
    """A refusal, with whatever could still be read of the batch."""

    def __init__(self, code: Code, detail: str, origin: Origin | None = None) -> None:
        super().__init__(code, detail)
        self.origin = origin


class Packed(Struct, frozen=True):
    """Stands for a record's compact batches, which `expand_compact` decodes."""

    only: int | None = None
    """The index of the one batch to take, when batches are tried one at a time."""
    faults: dict[int, str] = {}
    """The error that each batch caused, by its index. Such a batch is refused."""


Readable: TypeAlias = Message | Packed | StatusDelta
Decoded: TypeAlias = tuple[Uplink, Readable | Unreadable]
Received: TypeAlias = tuple[Uplink, Message | Unreadable]
"""A message in full, whichever format it came in."""


def read(uplink: Uplink) -> Readable | Unreadable:
    """Decode a record's payload, or say why that is not possible."""
    if uplink.size > len(uplink.payload):
        detail = f"its {uplink.size} bytes are more than the source's in_flight_bytes"
        return Unreadable(Code.PAYLOAD_TOO_LARGE, detail)
    try:
        if uplink.channel == Up.ROWS and Marker.BATCHES.begins(uplink.payload):
            return Packed()
        if uplink.channel == Up.REQUEST and is_status_delta(uplink.payload):
            return decode_status_delta(uplink.payload)
        if uplink.channel == Up.REQUEST and Marker.DEFLATED.begins(uplink.payload):
            return decode(uplink.channel, inflate(uplink.payload))
        return decode(uplink.channel, uplink.payload)
    except Exception as error:
        return refusal_of(uplink, error)


def refusal_of(uplink: Uplink, error: Exception) -> Unreadable:
    """Turn what a decoder raised into a refusal. Call it while the error is being handled."""
    if isinstance(error, Refused):
        return Unreadable(error.code, error.detail, origin_of(uplink))
    if isinstance(error, MemoryError):
        raise error
    # A decoder reads nothing but the payload, so no retry would help.
    log.exception("a message failed", extra={"source": uplink.source, "device": uplink.device})
    detail = storable(f"{type(error).__name__}: {error}")
    return Unreadable(Code.INTERNAL_ERROR, detail, origin_of(uplink))


def origin_of(uplink: Uplink) -> Origin | None:
    """Read as much of a batch as tells its table and epoch, even if the rest is broken."""
    return read_origin(uplink.payload) if uplink.channel in (Up.ROWS, Up.TELEMETRY) else None


class _Inflated(NamedTuple):
    packed: Packed
    batches: list[PackedBatch]
    budget: SizeBudget


def expand_compact(work: UnitOfWork, decoded: Sequence[Decoded]) -> list[Received]:
    """Return the messages in order, with one for each batch of a compact message."""
    limit, connection, source_id = work.policy.in_flight_bytes, work.connection, work.source.id
    inflated = [
        (uplink, _inflate(uplink, message, limit) if isinstance(message, Packed) else message)
        for uplink, message in decoded
    ]
    references = {
        Reference(uplink.device, batch.handle)
        for uplink, message in inflated
        if isinstance(message, _Inflated) and is_name(uplink.device)
        for batch in message.batches
        if not batch.own_heading
    }
    headings = compact.load_headings(connection, source_id, references)
    reporting = {uplink.device for uplink, message in inflated if isinstance(message, StatusDelta)}
    statuses = compact.load_last_statuses(connection, source_id, list(filter(is_name, reporting)))

    received: list[Received] = []
    for uplink, message in inflated:
        if isinstance(message, _Inflated):
            try:
                received += list(_expand_batches(uplink, message, headings))
            except Refused as refused:
                received.append((uplink, refusal_of(uplink, refused)))
            continue
        whole = (
            _expand_status(message, statuses.get(uplink.device))
            if isinstance(message, StatusDelta)
            else message
        )
        received.append((uplink, whole))
        if isinstance(whole, Status):
            statuses[uplink.device] = whole
    return received


def _inflate(uplink: Uplink, packed: Packed, limit: int) -> _Inflated | Unreadable:
    try:
        return _Inflated(packed, *split_batches(uplink.payload, limit))
    except Exception as error:
        return refusal_of(uplink, error)


def _expand_status(delta: StatusDelta, previous: Status | None) -> Status | Unreadable:
    try:
        return delta.apply_to(previous)
    except Refused as refused:
        return Unreadable(refused.code, refused.detail)


def _expand_batches(
    uplink: Uplink, inflated: _Inflated, headings: dict[Reference, bytes]
) -> Iterator[Received]:
    """Yield each batch with a record of its own, which has a share of the message's bytes.

    Raises `Refused` if together they expand to more than the message declares.
    """
    packed, batches, budget = inflated
    share, rest = divmod(uplink.size, len(batches))
    for number, batch in enumerate(batches):
        if packed.only not in (None, number):
            continue
        reference = Reference(uplink.device, batch.handle)
        if batch.own_heading:  # When records are read again, its handle can follow at once.
            headings[reference] = batch.own_heading
        heading = headings.get(reference)
        text, message = _expand_batch(uplink, batch, heading, budget, packed.faults.get(number))
        size = len(text) or share + (number < rest)
        yield replace(uplink, payload=text, size=size), message


def _expand_batch(
    uplink: Uplink,
    packed: PackedBatch,
    heading: bytes | None,
    budget: SizeBudget,
    fault: str | None,
) -> tuple[bytes, Batch | Unreadable]:
    """Decode a batch. The text that is returned with it is what a dead letter would keep.

    For a batch that could be decoded that is empty, since its JSON is made only when needed.
    """
    if heading is None:
        detail = f"it refers to the heading {packed.handle}, which is not known here"
        return b"", Unreadable(Code.UNKNOWN_REFERENCE, detail)
    try:
        batch = decode_batch(packed, heading, budget)
    except Exception as error:
        refusal = refusal_of(uplink, error)
        if refusal.code is Code.PAYLOAD_TOO_LARGE:
            raise
        with suppress(Refused):
            refusal.origin = read_origin(envelope_of(packed, heading))
        return readable(packed, heading), refusal
    if fault is None:
        return b"", batch
    text = batch.as_json()
    return text, Unreadable(Code.INTERNAL_ERROR, fault, read_origin(text))
