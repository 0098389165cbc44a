"""Answers the cloud's verify requests, from the rows as they really are in the database.

The cloud leads, and asks again when an answer is lost, so any request may be repeated.
"""

from __future__ import annotations

import json
import logging
import re
import sqlite3
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import Any

from tidegate.wire.digests import POSITION_DIGITS, DigestTree, row_digests
from tidegate.wire.keys import is_key, mirror_key
from tidegate.wire.times import Span
from tidegate.wire.values import Value

from ..capture.capture import Capture
from ..capture.tables import Tables
from ..errors import DeviceError
from ..queue.state import StateError
from ..sqlite.database import is_busy
from ..sqlite.rows import Row
from . import messages
from .messages import Message, optional, required

log = logging.getLogger(__name__)

_LISTED_ROWS = 16
_MAX_SCANS = 4
# An answer about ranges is about half of this, so that any broker takes it.
_ANSWER_BYTES = 64_000
_IDLE_SECONDS = 3600.0
# Less than the cloud waits before it asks again.
_PROGRESS_SECONDS = 2.0
_RANGE = re.compile(f"[0-9a-f]{{0,{POSITION_DIGITS}}}")

Fields = dict[str, Any]


@dataclass
class _Scan:
    """One verification of one table."""

    heading: str
    # Which of the synced columns are compared, in order.
    picked: list[int] = field(default_factory=list)
    digest_tree: DigestTree = field(default_factory=DigestTree)
    after: list[Value] | None = field(default_factory=list)
    used_at: float = 0.0
    expired_rows: int = 0

    def digests(self, keys: list[str], rows: list[tuple[Value, ...]]) -> list[bytes]:
        columns = list(zip(*rows))
        return row_digests(keys, [columns[index] for index in self.picked]) if rows else []

    def digest(self, row: Row) -> str:
        return self.digests([mirror_key(row.key)], [row.values])[0].hex()


class Verifier:
    """Keeps the scans of the verifications under way, and answers their requests."""

    def __init__(self) -> None:
        self._scans: dict[str, _Scan] = {}
        # The newest request of each verification, with the time it came.
        self._requests: dict[str, tuple[Fields, float]] = {}
        # Whether the next step has a scan to continue.
        self.has_work = False

    def close(self) -> None:
        for verify_id in [*self._scans, *self._requests]:
            self._end_verification(verify_id)

    def receive(self, payload: bytes, now: float) -> None:
        """Keep a request for the next step. Raises ValueError if it lacks the ids to answer."""
        request = messages.parse(payload)
        required(request, "request_id", str)
        verify_id = required(request, "verify_id", str)
        if request.get("verify_kind") == "end":
            self._end_verification(verify_id)
        else:
            self._requests[verify_id] = request, now

    def step(self, tables: Tables, now: float) -> list[Message]:
        """Read a page for each scan, and answer what can be answered."""
        answers, self.has_work = [], False
        for verify_id, (request, asked_at) in list(self._requests.items()):
            try:
                fields = self._answer_request(verify_id, request, tables, now)
            except StateError:
                raise
            except (ValueError, sqlite3.Error, DeviceError) as error:
                if is_busy(error):
                    continue
                fields = {"error": str(error)}
            if fields.get("scanning") and now - asked_at < _PROGRESS_SECONDS:
                self.has_work = True
                continue
            del self._requests[verify_id]
            answers.append(
                messages.compose(
                    messages.VERIFY_RESPONSE, request_id=request["request_id"], **fields
                )
            )
        for rank, (verify_id, scan) in enumerate(
            sorted(self._scans.items(), key=lambda item: -item[1].used_at)
        ):
            if rank >= _MAX_SCANS or now - scan.used_at > _IDLE_SECONDS:
                self._end_verification(verify_id)
        return answers

    def _answer_request(
        self, verify_id: str, request: Fields, tables: Tables, now: float
    ) -> Fields:
        capture = _verifiable_capture(tables, required(request, "source_table", str), now)
        lineage, kind = capture.lineage, required(request, "verify_kind", str)
        if kind == "begin" and verify_id not in self._scans:
            log.info("%r is being verified", lineage.name)
            self._scans[verify_id] = _Scan(lineage.record.heading)
        scan = self._scans.get(verify_id)
        if scan is None or scan.heading != lineage.record.heading:
            raise ValueError("the agent restarted, or the table changed: verify again")
        scan.used_at = now
        if kind == "begin":
            schema_hash = json.loads(scan.heading)["schema_hash"]
            fields = {"schema_hash": schema_hash, "columns": lineage.record.columns}
        elif kind == "scan":
            fields = _continue_scan(scan, capture, request)
        elif kind == "ranges":
            room = (
                int(min(_ANSWER_BYTES, tables.max_payload, lineage.row_limit.broker_payload)) // 2
            )
            fields = {
                "ranges": _describe_ranges(scan.digest_tree, _string_list(request, "ranges"), room)
            }
        elif kind == "keys":
            resend = bool(optional(request, "resend", bool))
            fields = {"keys": _look_up_keys(scan, capture, _string_list(request, "keys"), resend)}
        else:
            raise ValueError(f"this agent knows no verify_kind {kind!r}")
        # The cloud will wait for the mirror to come this far.
        lineage.flush_to = lineage.awaited_to = lineage.progress.queued
        queued = lineage.awaited_to if lineage.record.buffered_rows else lineage.progress.receipted
        return {"journal_epoch": lineage.progress.epoch, "queued_commit_seq": queued, **fields}

    def _end_verification(self, verify_id: str) -> None:
        self._requests.pop(verify_id, None)
        if scan := self._scans.pop(verify_id, None):
            scan.digest_tree.close()


def _verifiable_capture(tables: Tables, name: str, now: float) -> Capture:
    capture, lineage = tables.readable_capture(name, now), tables.lineages.get(name)
    if capture is None:
        problem = tables.error or (lineage and lineage.record.error)
        raise ValueError(problem or "the device does not sync this table")
    if capture.in_snapshot:
        raise ValueError("a snapshot of the table is due or under way: verify when it is through")
    capture.lineage.is_resting = False
    return capture


def _continue_scan(scan: _Scan, capture: Capture, request: Fields) -> Fields:
    lineage, columns = capture.lineage, _string_list(request, "columns")
    expired = optional(request, "expired", dict)
    time_column = required(expired, "column", str) if expired else None
    if unknown := {*columns, *filter(None, [time_column])} - {*lineage.record.columns}:
        raise ValueError(f"the device does not sync the column {min(unknown)!r}")
    scan.picked = [lineage.record.columns.index(name) for name in columns]
    if scan.after is not None:
        page = capture.observe_page(scan.after)
        keys, rows, scan.after = page.keys, page.values, page.next_after
        if expired:
            at, span = lineage.record.columns.index(expired["column"]), _span(expired)
            kept = [not span.holds(values[at]) for values in rows]
            scan.expired_rows += kept.count(False)
            keys, rows = list(compress(keys, kept)), list(compress(rows, kept))
        keys = list(map(mirror_key, keys))
        scan.digest_tree.add(keys, scan.digests(keys, rows))
    if scan.after is not None:
        return {"scanning": True, "row_count": scan.digest_tree.added}
    oldest = lineage.sent_rows.oldest_change(default=lineage.progress.queued + 1)
    done = {"row_count": scan.digest_tree.size, "oldest_commit_seq": oldest}
    return {**done, "expired_rows": scan.expired_rows, "by_span": True} if expired else done


def _span(expired: Fields) -> Span:
    bounds = [expired.get("start"), expired.get("end")]
    numbers = [each for each in bounds if isinstance(each, (int, float))]
    if numbers != bounds:
        raise ValueError("the start and end of `expired` are not numbers")
    return Span(required(expired, "is_text", bool), *numbers)


def _describe_ranges(digest_tree: DigestTree, prefixes: list[str], room: int) -> list[Fields]:
    """Return the digests of as many ranges as fit in `room`. The cloud asks again for the rest."""
    described: list[Fields] = []
    for prefix in prefixes:
        if not _RANGE.fullmatch(prefix):
            raise ValueError(f"{prefix!r} is not a range")
        rows = dict(islice(digest_tree.rows(prefix), _LISTED_ROWS + 1))
        is_small = len(rows) <= _LISTED_ROWS or len(prefix) == POSITION_DIGITS
        described.append({"rows": rows} if is_small else {"parts": digest_tree.parts(prefix)})
        room -= len(json.dumps(described[-1]))
        if room <= 0:
            break
    return described


def _look_up_keys(scan: _Scan, capture: Capture, keys: list[str], resend: bool) -> list[Any]:
    """Return each row's present digest, and the sequence number of its last change."""
    lineage, found = capture.lineage, []
    whole = lineage.sent_rows.whole_keys({key for key in keys if key.startswith("#")})
    for key in (whole.get(key, key) for key in keys):
        # A `_key` may have been typed by hand, and a delete under it could hit another row.
        row = capture.refresh_row(key, force=resend) if is_key(key) else None
        found.append([scan.digest(row) if row else None, lineage.sent_rows.last_change(key)])
    if resend:
        log.warning(
            "%r: sending %d rows again, which verify found to differ", lineage.name, len(keys)
        )
    return found


def _string_list(request: Fields, name: str) -> list[str]:
    texts = optional(request, name, list) or []
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(f"{name} is not a list of strings")
    return texts
