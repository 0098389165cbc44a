"""The first step of ingest: locks the partitions and lineages that the messages name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from tidegate.fleet import store as devices
from tidegate.holds import store as controls
from tidegate.holds.models import SentControl
from tidegate.holds.rules.identity import Identity
from tidegate.ingest.decoding import Decoded, Received, Unreadable
from tidegate.ingest.store import positions
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.state import Lineage
from tidegate.schemas.batch import Batch
from tidegate.schemas.decode import Origin
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.uplink import Ack, Status

Table: TypeAlias = tuple[int, str]
"""A device's id and a table's name."""


@dataclass
class Locked:
    """The lineages that a transaction has locked, and what it looked up on the way to them."""

    device_ids: dict[str, int]
    controls: dict[str, SentControl]
    """The controls that the messages acknowledge, by `control_id`."""
    targets: Targets
    lineages: dict[Table, Lineage] = field(default_factory=dict)
    spare_ids: list[int] = field(default_factory=list)
    """An id for each table that has no lineage yet, the lowest last."""
    table_counts: Counter[int] = field(default_factory=Counter)
    """How many lineages each device with such a table has."""
    identities: dict[int, Identity] = field(default_factory=dict)
    """The identities of the devices that sent a status. The lock on their partition guards them."""
    held_tables: dict[int, list[str]] = field(default_factory=dict)
    """All the table names of each such device that has a duplicate identity."""

    def lineages_for(self, device_id: int, status: Status) -> dict[str, Lineage]:
        """Return the lineages that a status can change, by table."""
        named = [each.source_table for each in status.tables] + self.held_tables.get(device_id, [])
        return {name: found for name in named if (found := self.lineages.get((device_id, name)))}

    def device_id(self, uplink: Uplink) -> int:
        """Return the sender's id. Raises `Refused` if there is no such device."""
        if (device_id := self.device_ids.get(uplink.device)) is None:
            raise Refused(Code.UNKNOWN_DEVICE, "the device is deleted, or that cannot be its name")
        return device_id

    def acknowledged(self, ack: Ack, device_id: int) -> SentControl | None:
        """Return the control that `ack` names, if it was sent to this device."""
        control = self.controls.get(ack.control_id.lower())
        return control if control and control.device_id == device_id else None


def lock_partitions(
    work: UnitOfWork, received: Sequence[Decoded], *, drop_processed: bool
) -> Sequence[Decoded]:
    """Lock the source's positions in these partitions, and return the records to work on.

    With `drop_processed`, it leaves out those that were committed before, and moves the positions
    past the others.
    """
    connection, source_id = work.connection, work.source.id
    stored = positions.lock(connection, source_id, {uplink.partition for uplink, _ in received})
    if not drop_processed:
        return received
    fresh = [pair for pair in received if stored[pair[0].partition].advance(pair[0])]
    if fresh:
        positions.save(connection, source_id, stored)
    # A purged source's remaining records must not reach a new source of the same name.
    return [pair for pair in fresh if pair[0].source_id in (None, source_id)]


def lock_lineages(work: UnitOfWork, received: Sequence[Received]) -> Locked:
    """Lock the lineages in one statement, and pin the mappings of the tables that have batches."""
    connection = work.connection
    names = {uplink.device for uplink, _ in received}
    acks = {message.control_id.lower() for _, message in received if isinstance(message, Ack)}
    locked = Locked(
        device_ids=devices.device_ids(connection, work.source.id, names),
        controls=controls.find(connection, acks),
        targets=Targets(work),
    )
    reporting = {uplink.device for uplink, message in received if isinstance(message, Status)}
    locked.identities, locked.held_tables = devices.load_identities(
        connection, [locked.device_ids[name] for name in reporting & locked.device_ids.keys()]
    )
    with_batches, others = _named_tables(locked, received)
    if work.policy.together:
        others.update((d, n) for d, table in with_batches for n in work.policy.group_of(table))
    others.update((device, name) for device, held in locked.held_tables.items() for name in held)
    others |= lineages.unchained_tables(connection, _with_unknown_acks(locked, received))
    for lineage in work.lock_tables(with_batches | others):
        locked.lineages[lineage.device_id, lineage.source_table] = lineage
    locked.targets.load({table for _, table in with_batches})
    if new := with_batches - locked.lineages.keys():
        locked.table_counts = lineages.count_tables(connection, {device for device, _ in new})
        locked.spare_ids = lineages.reserve_ids(connection, len(new))[::-1]
    return locked


def _named_tables(locked: Locked, received: Sequence[Received]) -> tuple[set[Table], set[Table]]:
    """Return the tables that batches name, and those that other messages do."""
    with_batches: set[Table] = set()
    others: set[Table] = set()
    for uplink, message in received:
        if (device_id := locked.device_ids.get(uplink.device)) is None:
            continue
        match message:
            case Batch(source_table=table):
                with_batches.add((device_id, table))
                for named in filter(None, (message.needs, message.beside)):
                    others.update((device_id, each) for each in named)
            case Unreadable(origin=Origin(source_table=table)):
                others.add((device_id, table))
            case Status():
                others.update((device_id, each.source_table) for each in message.tables)
            case Ack() if control := locked.acknowledged(message, device_id):
                others.add((device_id, control.source_table))
    return with_batches, others


def _with_unknown_acks(locked: Locked, received: Sequence[Received]) -> set[int]:
    """Return the devices that acknowledge a control of which Postgres has no record."""
    return {
        device_id
        for uplink, message in received
        if isinstance(message, Ack)
        and (device_id := locked.device_ids.get(uplink.device)) is not None
        and not locked.acknowledged(message, device_id)
    }
