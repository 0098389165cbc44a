"""Keeps out of ingest what an operator has removed or erased."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from tidegate.erasure import erased_columns
from tidegate.erasure.rules import may_quote, without_any_trace, without_columns
from tidegate.erasure.store import ERASED
from tidegate.ingest.decoding import Received, Unreadable
from tidegate.ingest.unit_of_work import UnitOfWork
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
