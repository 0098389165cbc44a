"""The device's side of a verification: the questions put to it, and its checked answers."""

import time
import uuid
from collections.abc import Callable
from typing import Annotated, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

from tidegate.db.connections import Connection, storable
from tidegate.errors import Conflict, Unavailable
from tidegate.fleet import requests
from tidegate.lineages.rules.state import Lineage
from tidegate.retention.rules import Expiry
from tidegate.schemas.envelope import without_bom
from tidegate.schemas.uplink import Seq, Text, Uuid
from tidegate.wire.digests import POSITION_DIGITS

MAX_HOURS = 2
# An agent scans for 2 s after each request.
_PROMPT_SECONDS = 1.5

Exchange: TypeAlias = Callable[[str | None, bytes], bytes]
"""Sends a request and gives the answer with that `request_id`. With None it waits for none."""


class _Failure(Struct):
    error: str | None = None


class Answer(Struct, kw_only=True):
    """The fields of every answer: how far the device had queued when it answered."""

    journal_epoch: Uuid
    queued_commit_seq: Seq


class BeginAnswer(Answer):
    schema_hash: str
    columns: list[str]


class ScanAnswer(Answer):
    row_count: Seq
    scanning: bool = False
    oldest_commit_seq: Seq = 0
    expired_rows: Seq | None = None
    """How many it left out. None from an agent that cannot, or was not asked to."""
    by_span: bool = False
    """Whether it went by `expired`. Older agents go by `time_column` and `cutoff`."""


class Range(Struct):
    """The digests of a range's 16 parts or, if the range is small, of each row."""

    parts: Annotated[list[str | None], Meta(min_length=16, max_length=16)] | None = None
    rows: dict[Text, str] = {}


class RangesAnswer(Answer):
    ranges: Annotated[list[Range], Meta(min_length=1)]


class RowState(Struct, array_like=True):
    digest: str | None
    commit_seq: Seq


class KeysAnswer(Answer):
    keys: list[RowState]


A = TypeVar("A", bound=Answer)


class DeviceSide:
    """Sends verify requests about one table to the device, and checks its answers.

    Methods raise `Conflict` if the device declines, or its answer is invalid.
    """

    def __init__(self, source_table: str, exchange: Exchange) -> None:
        self.traffic_bytes = 0
        self._exchange = exchange
        self._common = {
            "format_version": 1,
            "verify_id": uuid.uuid4().hex,
            "source_table": source_table,
        }
        self._epoch: str | None = None
        self._prompted_at = time.monotonic() - _PROMPT_SECONDS

    def begin(self) -> BeginAnswer:
        """Start the verification, and return the table's schema on the device."""
        return self._send_request(BeginAnswer, "begin")

    def scan(self, columns: list[str], expiry: Expiry | None = None) -> ScanAnswer:
        """Have the device build its digest tree over these columns, and wait until it is done."""
        fields: dict[str, object] = {"columns": columns}
        if expiry:
            fields["expired"] = {"column": expiry.column, **expiry.span._asdict()}
        if expiry and expiry.guessed_spans:
            fields |= {"time_column": expiry.column, "cutoff": int(expiry.cutoff.timestamp())}
        while (scan := self._send_request(ScanAnswer, "scan", **fields)).scanning:
            pass
        return scan

    def keep_scanning(self, columns: list[str]) -> None:
        """Have the device work on its `scan` without waiting for it. Call it often."""
        if (now := time.monotonic()) - self._prompted_at >= _PROMPT_SECONDS:
            self._prompted_at = now
            self._exchange(None, self._encode_request(uuid.uuid4().hex, "scan", columns=columns))

    def ranges(self, prefixes: list[str]) -> list[Range]:
        """Return the digests of the first of these ranges, as many as fit in a message."""
        ranges = self._send_request(RangesAnswer, "ranges", ranges=prefixes).ranges
        for prefix, answer in zip(prefixes, ranges, strict=False):
            if answer.parts and len(prefix) == POSITION_DIGITS:
                raise Conflict("the device split a range that has no parts")
        return ranges

    def keys(self, keys: list[str], *, resend: bool = False) -> KeysAnswer:
        """Return the present state of these rows. With `resend` the device also queues them."""
        answer = self._send_request(KeysAnswer, "keys", keys=keys, resend=resend)
        if len(answer.keys) != len(keys):
            raise Conflict(f"the device answered for {len(answer.keys)} of {len(keys)} keys")
        return answer

    def close(self) -> None:
        """End the verification, so that the device can drop its digest tree."""
        self._exchange(None, self._encode_request(uuid.uuid4().hex, "end"))

    def _encode_request(self, request_id: str, kind: str, **fields: object) -> bytes:
        request = {**self._common, "request_id": request_id, "verify_kind": kind, **fields}
        payload = msgspec.json.encode(request)
        self.traffic_bytes += len(payload)
        return payload

    def _send_request(self, shape: type[A], kind: str, **fields: object) -> A:
        request_id = uuid.uuid4().hex
        payload = without_bom(
            self._exchange(request_id, self._encode_request(request_id, kind, **fields))
        )
        self.traffic_bytes += len(payload)
        try:
            if (error := msgspec.json.decode(payload, type=_Failure).error) is not None:
                raise Conflict(f"the device cannot verify now: {storable(error)}")
            answer = msgspec.json.decode(payload, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Conflict(f"the device's answer cannot be read: {error}") from None
        answer.journal_epoch = answer.journal_epoch.lower()
        if self._epoch not in (None, answer.journal_epoch):
            raise Conflict("the device began a snapshot of the table: verify again")
        self._epoch = answer.journal_epoch
        return answer


def through_outbox(
    connection: Connection, lineage: Lineage, timeout: float, meanwhile: Callable[[], None]
) -> Exchange:
    """Return an `Exchange` with the lineage's device. Each request waits `timeout` seconds."""
    deadline, device = time.monotonic() + MAX_HOURS * 3600, (lineage.source, lineage.device)

    def exchange(request_id: str | None, payload: bytes) -> bytes:
        if request_id is None:
            requests.send(connection, *device, payload)
            return b""
        # Limit the total time too, since a device could keep answering without making progress.
        if time.monotonic() > deadline:
            raise Unavailable(f"the verification was not through after {MAX_HOURS} hours")
        return requests.ask(
            connection, *device, lineage.device_id, request_id, payload, timeout, meanwhile
        )

    return exchange
