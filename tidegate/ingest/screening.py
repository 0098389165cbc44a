"""Keeps out of ingest what an operator has removed or erased."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from tidegate.dead_letters.store import Refusal
from tidegate.erasure import erased_columns
from tidegate.erasure.rows.rules import Sieve, is_blank
from tidegate.erasure.rows.screening import Screen, clean_letter, without_rows
from tidegate.erasure.rules import may_quote, without_any_trace, without_columns
from tidegate.erasure.store import ERASED
from tidegate.ingest.decoding import Received, Unreadable
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages.rules.changes import Segment
from tidegate.revocations.rules import Fence
from tidegate.schemas.batch import Batch
from tidegate.schemas.decode import Message
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.uplink import Reply


def drop_removed(received: Sequence[Received], fences: Sequence[Fence]) -> Sequence[Received]:
    """Drop records that are read again after a restore, if their rows have been removed since.

    Old answers to verify are dropped too: nobody waits for them, and they can hold rows.
    """
    if not fences:
        return received
    return [
        (uplink, message)
        for uplink, message in received
        if not any(
            fence.covers(uplink)
            if isinstance(message, Reply)
            else fence.removes(uplink, _table_of(message))
            for fence in fences
        )
    ]


def strip_erased(
    work: UnitOfWork, received: Sequence[Received], fences: Sequence[Fence]
) -> Sequence[Received]:
    """Take erased columns' values out of the messages, before any of them is stored."""
    erased: defaultdict[str | None, set[str]] = defaultdict(set)
    for each in erased_columns.of_source(work.connection, work.source.name):
        erased[each.source_table].add(each.name)
        erased[None].add(each.name)  # A message that cannot be read may be of any table.
    # A column that was readmitted stays erased in the records from before.
    fences = [fence for fence in fences if fence.columns]
    if not (erased or fences):
        return received
    stripped = []
    for uplink, message in received:
        table = _table_of(message)
        earlier = (f.columns for f in fences if table in (None, f.table) and f.covers(uplink))
        names = erased[table].union(*earlier)
        stripped.append(_strip(uplink, message, names) if names else (uplink, message))
    return stripped


def without_erased_rows(
    work: UnitOfWork, targets: Targets, segments: Sequence[Segment]
) -> Sequence[Segment]:
    """Take erased rows out of admitted segments. They count as received, and are not stored."""
    cleaned: dict[Segment, Segment] = {}
    tables = {each.lineage.source_table for each in segments}
    for table in sorted(tables.intersection(each.source_table for each in work.erased_values)):
        erased = (each for each in work.erased_values if each.source_table == table)
        own = [each for each in segments if each.lineage.source_table == table]
        screen = Screen(work.connection, erased, targets.approved(table), own, in_job=False)
        cleaned |= {each: screen.clean(each) for each in own}
        screen.save()
    return [cleaned.get(each, each) for each in segments] if cleaned else segments


def as_first_stored(
    work: UnitOfWork, segment: Segment, uplink: Uplink, fences: Sequence[Fence], *, retried: bool
) -> Segment:
    """Leave out of an old message the rows that were erased from it, even if readmitted since.

    They are blank in a dead letter, and whole in a record that is read again after a restore.
    """
    table, device = segment.lineage.source_table, uplink.device
    erased = [e.erased for e in fences if e.erased and e.covers(uplink)]
    if erased:  # A value that is still erased has to meet its rows, in order to mark them.
        in_force = {(each.digest, each.device) for each in work.erased_values}
        erased = [
            e for e in erased if e.source_table == table and (e.digest, e.device) not in in_force
        ]
    if not (erased or retried):
        return segment
    sieve, rows = Sieve(erased), enumerate(segment.batch.rows)
    gone = [n for n, row in rows if (retried and is_blank(row)) or sieve.find_in_row(device, row)]
    return without_rows(segment, gone)


def blank_erased_rows(work: UnitOfWork, refusals: Sequence[Refusal]) -> Sequence[Refusal]:
    """Take erased rows out of refused messages, before those become dead letters."""
    if not (refusals and work.erased_values):
        return refusals
    return [_blank(work, each) for each in refusals]


def _blank(work: UnitOfWork, refusal: Refusal) -> Refusal:
    uplink, table = refusal.uplink, refusal.source_table
    erased = [each for each in work.erased_values if table in (None, each.source_table)]
    if not (erased := [each for each in erased if each.device in ("", uplink.device)]):
        return refusal
    names, sent = Sieve(erased).names, refusal.json or uplink.payload
    if (payload := clean_letter(work.connection, erased, uplink.device, sent, is_new=True)) == sent:
        return refusal
    return refusal._replace(
        uplink=replace(uplink, payload=payload or b""),
        json=refusal.json and payload,
        keep_payload=refusal.keep_payload and payload is not None,
        detail=ERASED if may_quote(refusal.code, refusal.detail, names) else refusal.detail,
    )


def _table_of(message: Message | Unreadable) -> str | None:
    named = message.origin if isinstance(message, Unreadable) else message
    return getattr(named, "source_table", None)


def _strip(uplink: Uplink, message: Message | Unreadable, names: set[str]) -> Received:
    if isinstance(message, Unreadable):
        payload = without_any_trace(uplink.payload, names) or b""
        if payload != uplink.payload and may_quote(message.code, message.detail, names):
            message = Unreadable(message.code, ERASED, message.origin)
        return replace(uplink, payload=payload), message
    if isinstance(message, Batch) and not names.isdisjoint(message.rows.names()):
        # A compact batch has no payload of its own: that is made from its rows.
        payload = uplink.payload and (without_columns(uplink.payload, names) or b"")
        rows = message.rows.without(names)
        return replace(uplink, payload=payload), replace(message, rows=rows)
    return uplink, message
