"""The cloud's side of the talk with devices: it answers their reports, and tells them of news.

A device is sent one thing at a time, and answers it with a report. If either is lost, the device
repeats its report, or its next status shows that it has to be asked for one.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any
from zlib import crc32

from msgspec import convert

from tidegate.db.connections import Connection
from tidegate.db.notifications import Signal, notify
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.publications import store
from tidegate.publications.chunks import Chunks
from tidegate.publications.rules import Publication
from tidegate.schemas.downlink import Downlink
from tidegate.schemas.events import DeliveryChanged
from tidegate.schemas.uplink import Holding, Report, Status
from tidegate.topics.mqtt import Down
from tidegate.wire.releases import MAX_CHUNK_BYTES, MAX_CHUNKS, MIN_CHUNK_BYTES, Answer
from tidegate.wire.settings import BUILT_IN

# Of the chunks in one ingest transaction. Other devices ask again, so that uploads go on.
_TRANSACTION_BYTES = 1_000_000
# The most different chunks that one turn makes unasked. Other devices are asked for a report.
_MAX_PUSHES = 200
_ASK = Answer(more=True)


def answer_devices(
    work: UnitOfWork,
    device_ids: Mapping[str, int],
    reports: Mapping[int, Report],
    statuses: Mapping[int, Status],
) -> None:
    """Store an ingest transaction's reports and answer them. Both mappings are by device id."""
    if not (reports or statuses):
        return
    publications = store.names_of(work.connection, work.source.id)
    answers = _answer_reports(work, publications, reports) if reports else {}
    others = {number: status for number, status in statuses.items() if number not in reports}
    if publications or any(status.report_id is not None for status in others.values()):
        asked = _ask_for_reports(work.connection, publications, others)
        answers |= {number: [answer] for number, answer in asked.items()}
    # Ahead of the receipts, so that a device hears of new settings before it may send.
    work.downlinks[:0] = [
        Downlink(work.source.name, name, Down.RECEIPT, answer.encode())
        for name, number in device_ids.items()
        for answer in answers.get(number, ())
    ]


def offer(connection: Connection, publication: Publication) -> list[Downlink]:
    """Tell the devices that are behind, and do not know it. A small change goes with the news."""
    reports = store.take_unoffered(connection, publication)
    chunks, made, downlinks = Chunks(connection), dict[tuple[Any, ...], bytes](), []
    for row in store.of_devices(connection, reports):
        if row.publication_id != publication.id:
            continue
        report, chunk = reports[row.device_id], b""
        holding = convert(report.holding, Holding | None)
        if holding and not holding.fetching and row.is_due:
            key = (holding.copy, row.edition, *row.scopes.items())
            if key not in made and len(made) < _MAX_PUSHES:
                made[key] = b"".join(_next_chunks(chunks, row, holding, MIN_CHUNK_BYTES))
            chunk = made.get(key, b"")
        answer = (
            Answer(report.report_id, chunk=chunk) if 0 < len(chunk) <= MIN_CHUNK_BYTES else _ASK
        )
        answer = answer._replace(settings=publication.is_built_in)
        downlinks.append(Downlink(publication.source, row.device, Down.RECEIPT, answer.encode()))
    return downlinks


def ask_holders(connection: Connection, publication: Publication) -> list[Downlink]:
    """Ask for a report from each device that holds a publication, which is being deleted."""
    names = store.holders(connection, publication)
    return [Downlink(publication.source, name, Down.RECEIPT, _ASK.encode()) for name in names]


def _answer_reports(
    work: UnitOfWork, publications: set[str], reports: Mapping[int, Report]
) -> dict[int, list[Answer]]:
    connection, room = work.connection, _TRANSACTION_BYTES
    before = store.of_devices(connection, reports if publications else ())
    store.save_reports(connection, reports)
    after = store.of_devices(connection, reports if publications else ())
    for event in _changes(work.source.name, before, after, work.out.now):
        work.out.emit(event)
    lacking = defaultdict[int, list[Any]](list)
    for row in after:
        if row.is_due:
            lacking[row.device_id].append(row)

    chunks, answers = Chunks(connection), {}
    # A device gets several chunks only where that takes none from another.
    count = min(max(room // MAX_CHUNK_BYTES // max(len(lacking), 1), 1), MAX_CHUNKS)
    for number, report in reports.items():
        held, made = {holding.name: holding for holding in report.publications}, []
        # Settings come first, also past a spent budget, which they may be about to raise.
        settings = [row for row in lacking.get(number, ()) if row.is_built_in]
        if (rows := settings or lacking.get(number)) and room > 0:
            # By chance, so that neither a long download nor a busy publication starves the others.
            row = rows[crc32(report.request_id.encode()) % len(rows)]
            size = min(max(report.max_bytes, MIN_CHUNK_BYTES), count * MAX_CHUNK_BYTES)
            made = _next_chunks(chunks, row, held.get(row.publication), size)
            room -= sum(map(len, made))
        gone = tuple(sorted(held.keys() - publications))
        answer = Answer(report.request_id, bool(rows and not made), gone, b"", bool(settings))
        answers[number] = [
            answer._replace(chunk=chunk, follows=place < len(made))
            for place, chunk in enumerate(made or [b""], 1)
        ]
    store.mark_offered(connection, list(lacking))
    if publications:  # A failure may halt a release, and one may have been made meanwhile.
        notify(connection, Signal.PUBLICATIONS, f"source {work.source.name}")
    return answers


def _next_chunks(chunks: Chunks, row: Any, holding: Holding | None, size: int) -> list[bytes]:
    holding = holding or Holding(row.publication)
    return chunks.next_for(row.publication_id, holding, row.edition, row.scopes, size)


def _ask_for_reports(
    connection: Connection, publications: set[str], statuses: Mapping[int, Status]
) -> dict[int, Answer]:
    """Ask the devices that have missed some news, or whose last report is not stored."""
    stored = store.receivers(connection, statuses) if statuses else {}
    # An agent that cannot start sends a partial status, which says nothing of its settings.
    stopped = [n for n in stored if statuses[n].report_id is None and not statuses[n].partial]
    store.forget_receivers(connection, stopped)
    asked = {number for number, status in statuses.items() if status.report_id is not None}
    known = [
        number
        for number, last in stored.items()
        if statuses[number].report_id in ("", last.report_id) and publications >= set(last.held)
    ]
    answers, watched = dict.fromkeys(asked.difference(known), _ASK), set(known).difference(stopped)
    if not publications.isdisjoint(BUILT_IN):
        watched |= {number for number, status in statuses.items() if status.settings is not None}
    for row in store.of_devices(connection, watched if publications else ()):
        if row.is_due and (row.is_built_in or row.device_id not in answers):
            answers[row.device_id] = _ASK._replace(settings=row.is_built_in)
    return answers


def _changes(
    source: str, before: list[Any], after: list[Any], now: datetime
) -> Iterator[DeliveryChanged]:
    """Yield an event for each release that was applied or has failed, and each repaired edit."""
    earlier = {(row.device_id, row.publication_id): row for row in before}
    for row in after:
        old, states = earlier.get((row.device_id, row.publication_id), row), []
        if row.drifts > old.drifts:
            states.append("drifted")
        is_new = row.applied_release not in (None, old.applied_release)
        if is_new or (row.state == "applied" and (old.state != "applied" or states)):
            states.append("applied")
        if (
            row.state == "failed"
            and row.can_receive
            and (old.state, old.error) != ("failed", row.error)
        ):
            states.append("failed")
        for state in states:
            yield DeliveryChanged(
                event_id=str(uuid.uuid4()),
                occurred_at=now,
                source=source,
                source_table="",
                device=row.device,
                publication=row.publication,
                state=state,
                wanted_release=row.wanted_release,
                applied_release=row.applied_release,
                error=row.error if state == "failed" else None,
            )
