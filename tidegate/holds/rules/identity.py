"""Tells two agents that run under one name from one agent that restarts.

A clone has the same state file, so each agent process makes an instance id when it starts. After a
restart the old id is never heard again. With two agents, an id *returns* after a newer one spoke.

An agent of the first release sends no id. Two of those outrank each other's epochs in turn, so they
keep reporting another outranked epoch, which one agent does only after a restore.
"""

from collections.abc import Iterable
from datetime import datetime
from zlib import crc32

from msgspec import Struct

from tidegate.holds.rules import holds
from tidegate.lineages.rules import gaps
from tidegate.lineages.rules.state import Boundary, Decisions, Hold, Lineage
from tidegate.schemas.uplink import Status, TableStatus
from tidegate.sources.rules import Policy

# One return may be a dead process's last status, overtaken during an outage of Kafka.
_RETURNS_FOR_HOLD = 2
_INSTANCES_KEPT = 16
# A held agent reports every 5 s. A longer silence may mean that its clone is cut off too.
_LONGEST_CREDIT_SECONDS = 15.0
_STALE_EPOCHS_FOR_HOLD = 3
# An agent with no instance id reports once a minute, also when it is held.
_LONGEST_UNNAMED_CREDIT_SECONDS = 65.0
_ANOTHER_SENDER = -1
_REASON = "duplicate_identity: two agents run under this device's name"
_MIXED = "two agents sent rows under this name, so each may have hidden some of the other's"


class Instance(Struct):
    """One process of the device agent."""

    id: str
    number: int
    """Instances are numbered in the order in which they were first heard."""
    first_heard_at: datetime
    uptime_ms: int
    returns: int = 0


class StaleEpoch(Struct):
    """An outranked epoch that an agent with no instance id has reported as its own."""

    source_table: str
    journal_epoch: str | None
    heard_at: datetime


class Identity(Struct):
    """Who has been sending a device's statuses. The rules change it in place."""

    instances: list[Instance] = []
    """In the order in which they last reported."""
    heard_at: datetime | None = None
    alone_seconds: float = 0
    """For how long only one agent has reported."""
    overlap_since: datetime | None = None
    """When the newer of two alternating instances first reported."""
    duplicate_since: datetime | None = None
    stale_epochs: list[StaleEpoch] = []
    epochs_checksum: int | None = None
    """Stands in for the id of the last sender that had none, until another sender is heard."""


def apply_status(
    identity: Identity,
    status: Status,
    lineages: Iterable[Lineage],
    policy: Policy,
    out: Decisions,
    stale: Iterable[TableStatus] = (),
) -> None:
    """Note who sent a status, and set or release the `identity` hold on the device's lineages.

    `stale` are the status's tables whose epochs are outranked.
    """
    if status.instance_id:
        identity.epochs_checksum = identity.epochs_checksum and _ANOTHER_SENDER
        has_returned = _note_sender(identity, status, out.now)
        is_duplicate = any(each.returns >= _RETURNS_FOR_HOLD for each in identity.instances)
    else:
        has_returned = is_duplicate = _note_unnamed_sender(identity, status, stale, out.now)
    overlap_since = identity.overlap_since
    if identity.alone_seconds >= policy.identity_alone_seconds:
        identity.overlap_since = identity.duplicate_since = None
        identity.stale_epochs = []
        for instance in identity.instances:
            instance.returns = 0
    elif is_duplicate:
        identity.duplicate_since = identity.duplicate_since or out.now
    for lineage in lineages:
        is_held = Hold.IDENTITY in lineage.holds
        if overlap_since and (has_returned or is_held):
            _distrust_rows(lineage, overlap_since, out)
        if identity.duplicate_since:
            holds.set_hold(lineage, Hold.IDENTITY, _REASON, out)
        elif is_held:
            _replace_rows(lineage)
            holds.release_hold(lineage, Hold.IDENTITY, out)


def _distrust_rows(lineage: Lineage, overlap_since: datetime, out: Decisions) -> None:
    """Ask for a snapshot, and record a gap, if the lineage accepted rows while two agents ran.

    Both agents continue from the same sequence numbers, so one's rows may have been dropped as
    duplicates of the other's.
    """
    if lineage.last_batch_at and lineage.last_batch_at >= overlap_since:
        _replace_rows(lineage)
        if lineage.can_have_gaps:
            gap_id = f"identity-{overlap_since.timestamp()}"
            gaps.record_gap(lineage, gap_id, gaps.DUPLICATE_IDENTITY, _MIXED, out)


def _replace_rows(lineage: Lineage) -> None:
    """Ask for a snapshot. What it removes may be the other agent's, so that goes to history."""
    lineage.snapshot_requested = lineage.chained
    if all(each.epoch_rank <= lineage.epoch_rank for each in lineage.boundaries):
        lineage.boundaries = [*lineage.boundaries, Boundary(lineage.epoch_rank + 1, replaced=False)]


def _note_unnamed_sender(
    identity: Identity, status: Status, stale: Iterable[TableStatus], now: datetime
) -> bool:
    """Update the stale epochs and the time alone. Returns whether they now prove a second agent."""
    checksum = crc32(" ".join(sorted(each.journal_epoch or "" for each in status.tables)).encode())
    elapsed = max((now - (identity.heard_at or now)).total_seconds(), 0)
    identity.alone_seconds += min(elapsed, _LONGEST_UNNAMED_CREDIT_SECONDS)
    if identity.epochs_checksum not in (None, checksum):
        identity.alone_seconds = 0
    identity.heard_at, identity.epochs_checksum = now, checksum
    if (report := min(stale, key=lambda each: each.source_table, default=None)) is None:
        return False
    earlier = [each for each in identity.stale_epochs if each.source_table == report.source_table]
    if any(each.journal_epoch == report.journal_epoch for each in earlier):
        return False
    heard = StaleEpoch(report.source_table, report.journal_epoch, now)
    identity.stale_epochs = [*identity.stale_epochs, heard][-_INSTANCES_KEPT:]
    if len(earlier) + 1 < _STALE_EPOCHS_FOR_HOLD:
        return False
    identity.overlap_since = identity.overlap_since or earlier[0].heard_at
    return True


def _note_sender(identity: Identity, status: Status, now: datetime) -> bool:
    """Update the instances and the time alone. Returns whether the sender has just returned."""
    instances = identity.instances
    sender = next((each for each in instances if each.id == status.instance_id), None)
    if sender and status.uptime_ms <= sender.uptime_ms:
        return False  # The broker delivered it twice.
    elapsed = (now - (identity.heard_at or now)).total_seconds()
    identity.heard_at, since_sender = now, []
    if sender:
        # Use the agent's own clock, so that a delay in the pipeline does not change the result.
        elapsed, sender.uptime_ms = (status.uptime_ms - sender.uptime_ms) / 1000, status.uptime_ms
        since_sender = instances[instances.index(sender) + 1 :]
        instances.remove(sender)
    elif status.instance_id:
        number = 1 + max((each.number for each in instances), default=0)
        sender = Instance(status.instance_id, number, now, status.uptime_ms)
    if sender:
        identity.instances = [*instances, sender][-_INSTANCES_KEPT:]
    if not (sender and since_sender):
        identity.alone_seconds += min(max(elapsed, 0), _LONGEST_CREDIT_SECONDS)
        return False
    identity.alone_seconds = 0
    newer = [each for each in since_sender if each.number > sender.number]
    if newer:
        sender.returns += 1
        identity.overlap_since = identity.overlap_since or min(e.first_heard_at for e in newer)
    return bool(newer)
