"""Cuts the tables' queues between the application's transactions. No I/O of its own, and no clock.

Whenever the agent has read all that the journal names, the queues hold whole transactions. The
tables that changed since the last such moment are *partners*. At a flush each table's new changes
become its *share* of a cut, which says how far its partners' queues then reached. The cloud shows a
share only together with those changes.

A table whose rows cannot all be read yet promises one more change, so that the cloud waits for it.

A table in a snapshot or a comparison sends its changes as they are read, and the cloud shows a
split until its next proof. Its first share afterwards names all its partners of that time, so that
the proof waits for them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Callable

from ..queue.lineage import LocalLineage, awake
from ..queue.record import Share

# A cut ends at about this many changes even if it cannot be sent, so that a long backlog arrives
# as many cuts, each well below the cloud's caps. Within a cut, only a row's last version is sent.
CUT_ROWS = 10_000
# Of many partners a table names only the next few, in a ring. The cloud follows it around.
_NAMED_PARTNERS = 16

Schedule = tuple[float, str]
"""A table's flush interval and priority. Partners that differ in these go separately."""


def _waits_for_cut(lineage: LocalLineage) -> bool:
    """Return whether a table has changes that go in a cut. Without shares, it shows a split."""
    has_unsent = lineage.record.changed_rows or lineage.progress.queued > lineage.progress.published
    return lineage.shares.are_used and bool(has_unsent or lineage.record.every_change)


class Cutter:
    def __init__(
        self, lineages: Mapping[str, LocalLineage], schedule_of: Callable[[str], Schedule]
    ) -> None:
        self._lineages, self._schedule_of = lineages, schedule_of

    def cut(
        self,
        unread: Mapping[LocalLineage, bool],
        sendable: Collection[LocalLineage],
        read_at: Mapping[LocalLineage, int],
    ) -> None:
        """Note who has changed with whom, and end the shares that are due.

        `unread` has the tables with changes still to be read, and whether that is under way.
        `read_at` is the cloud's time up to which all changes are queued, where that is known.
        """
        lineages = awake(self._lineages)
        for lineage in lineages:
            if lineage.record.promised > lineage.progress.queued and lineage not in unread:
                lineage.queue.append(b"")  # The rows that were unread had not changed.
            if not lineage.shares.are_used:
                lineage.record.leave_cuts(lineage.name)
            elif lineage.record.is_ahead:
                lineage.queue.append(b"")
                lineage.flush_to, lineage.record.is_ahead = lineage.progress.queued, False
        changed = [e for e in lineages if e in unread or e.progress.queued != e.record.cut_at]
        self._note_partners(changed)
        uncut = [each for each in lineages if each.shares.are_used and each.shares.uncut_rows]
        if sum(each.shares.uncut_rows for each in uncut) < CUT_ROWS:
            uncut = self._due(uncut, unread, sendable)
        number = 1 + max(
            (e.record.shares[-1].number for e in lineages if e.record.shares), default=0
        )
        for lineage in uncut:
            self._end_share(lineage, number, unread, read_at.get(lineage))
        for lineage in lineages:
            lineage.shares.note_through(read_at.get(lineage))

    def _note_partners(self, changed: list[LocalLineage]) -> None:
        rings: dict[Schedule, list[str]] = {}
        for lineage in changed:
            rings.setdefault(self._schedule_of(lineage.name), []).append(lineage.name)
        for schedule, ring in rings.items():
            others = [name for each, names in rings.items() if each != schedule for name in names]
            for place, name in enumerate(ring):
                after = (ring[place + 1 :] + ring[:place])[:_NAMED_PARTNERS]
                lineage, named = self._lineages[name], [*after, *others[:_NAMED_PARTNERS]]
                record, progress = lineage.record, lineage.progress
                # A snapshot's last page may have been read, sent and receipted since the last cut.
                if not lineage.shares.are_used or record.cut_at < progress.published:
                    named = [each for each in named if _waits_for_cut(self._lineages[each])]
                    record.is_ahead |= bool(named)
                record.partners = list(dict.fromkeys([*record.partners, *named]))
                record.cut_at = progress.queued

    def _due(
        self,
        uncut: list[LocalLineage],
        unread: Mapping[LocalLineage, bool],
        sendable: Collection[LocalLineage],
    ) -> list[LocalLineage]:
        """Return the tables to cut now. Partners are cut at once, or their shares never line up."""
        due: set[LocalLineage] = set()
        seen: set[LocalLineage] = set()
        for first in (e for e in uncut if e in sendable and e.is_flush_due and e not in seen):
            group = self._with_partners(first, sendable)
            seen |= group
            if not any(unread.get(each) or each.shares.next for each in group):
                due |= group
        return [each for each in uncut if each in due]

    def _with_partners(
        self, first: LocalLineage, sendable: Collection[LocalLineage]
    ) -> set[LocalLineage]:
        """Return a table with its partners and theirs, but none that is flushed less often."""
        group, waiting = {first}, [first]
        while waiting:
            own = self._schedule_of((lineage := waiting.pop()).name)
            for partner in (e for e in self._partners(lineage) if e in sendable and e not in group):
                if (other := self._schedule_of(partner.name)) == own or other[0] < own[0]:
                    group.add(partner)
                    waiting.append(partner)
        return group

    def _partners(self, lineage: LocalLineage) -> Iterator[LocalLineage]:
        return (self._lineages[name] for name in lineage.record.partners if name in self._lineages)

    def _end_share(
        self,
        lineage: LocalLineage,
        number: int,
        unread: Collection[LocalLineage],
        through: int | None,
    ) -> None:
        record, reach = lineage.record, []
        for each in (lineage, *self._partners(lineage)):
            seq = each.progress.queued if each.shares.are_used else 0
            if seq and each in unread:
                seq = each.record.promised = seq + 1
            reach.append((each.name, each.progress.epoch, seq))
        share = Share(number, lineage.progress.queued, through, reach, record.shared_entry)
        record.shares = [*record.shares, share]
        if lineage not in unread:
            record.shared_entry = lineage.timeline.seq
        record.partners, record.superseded = [], 0

    def is_turn_of(self, lineage: LocalLineage, sendable: Collection[LocalLineage]) -> bool:
        """Return whether no partner has an earlier cut to send. This table's would wait for it."""
        if not (share := lineage.shares.next):
            return True
        schedule = self._schedule_of(lineage.name)
        partners = (self._lineages.get(name) for name, _, _ in share.reach)
        return not any(
            each in sendable and self._schedule_of(each.name) == schedule
            for each in partners
            if each and (theirs := each.shares.next) and theirs.number < share.number
        )

    def fields(self, lineage: LocalLineage, last_seq: int) -> dict[str, dict[str, int]]:
        """Return what the next batch says of the changes that belong with it."""
        found: dict[str, dict[str, int]] = {}
        share, schedule = lineage.shares.next, self._schedule_of(lineage.name)
        record = lineage.record
        # The cloud knows of a snapshot only once its epoch has begun.
        is_unannounced = (
            record.is_comparing or record.continuity.seals or lineage.progress.snapshot_due
        )
        if is_unannounced and not lineage.shares.are_used and len(self._lineages) > 1:
            return {"needs": {lineage.name: 0}}
        for name, epoch, seq in share.reach if share else ():
            if not (partner := self._lineages.get(name)):
                continue
            is_told = partner is lineage and seq <= last_seq
            if partner.shares.are_used and (is_told or not seq or epoch != partner.progress.epoch):
                continue
            kind = "needs" if self._schedule_of(name) == schedule else "beside"
            found.setdefault(kind, {})[name] = seq if partner.shares.are_used else 0
        return found
