"""Handles the messages that carry no rows, and collects the answers to all messages."""

from collections.abc import Sequence

from tidegate.dead_letters import store as dead_letters
from tidegate.dead_letters.store import Refusal
from tidegate.fleet import store as devices
from tidegate.holds import store as controls
from tidegate.holds.models import SentControl
from tidegate.holds.receipts import PendingReceipts
from tidegate.holds.rules import holds
from tidegate.holds.rules.receipts import Claim, apply_status
from tidegate.ingest.decoding import Unreadable
from tidegate.ingest.locking import Locked, Table
from tidegate.ingest.store import compact
from tidegate.ingest.store.compact import Heading
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages.rules.state import Lineage
from tidegate.publications.exchange import answer_devices
from tidegate.reviews.store import record_observations
from tidegate.schemas.batch import Batch
from tidegate.schemas.decode import Message, Origin
from tidegate.schemas.downlink import Rejected
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.rejections import RESENT_WHEN_CHAINED, Code, Refused
from tidegate.schemas.uplink import Ack, Observation, Reply, Report, Status

# The receipt's `next` already says what to do about these.
_ANSWERED_BY_NEXT = (Code.SEQUENCE_GAP, Code.STALE_EPOCH)


class MessageHandler:
    """One transaction's statuses, acknowledgements, refusals and receipts."""

    def __init__(self, work: UnitOfWork, locked: Locked) -> None:
        self._work, self._locked = work, locked
        self._receipts = PendingReceipts()
        self._statuses: dict[int, Status] = {}
        self._reports: dict[int, Report] = {}
        self._with_unknown_acks: set[int] = set()
        self._headings: dict[Table, Heading] = {}

    def handle(self, uplink: Uplink, message: Message | Unreadable) -> None:
        """Act on a message that is not a batch. Raises `Refused` for one that is unreadable."""
        device_id = self._locked.device_id(uplink)
        match message:
            case Unreadable():
                raise Refused(message.code, message.detail)
            case Status():
                self._apply_status(uplink.device, device_id, message)
            case Report():
                self._reports[device_id] = message
            case Ack() if control := self._locked.acknowledged(message, device_id):
                self._close_control(control)
            case Ack():
                self._with_unknown_acks.add(device_id)
            case Observation():
                record_observations(self._work.connection, device_id, message)
            case Reply():
                devices.record_reply(self._work.connection, device_id, message, uplink.payload)

    def confirm(self, uplink: Uplink, batch: Batch) -> None:
        """Include the batch in its device's receipt. Only chained devices get receipts."""
        if batch.chained:
            self._receipts.add_claim(uplink.device, _claim(batch))
        self._keep_heading(uplink, batch)

    def refuse(self, uplink: Uplink, message: Message | Unreadable, refused: Refused) -> Refusal:
        """Make the message's dead letter, and include the reason in a chained device's receipt."""
        code, detail = refused.code, refused.detail
        origin = message.origin if isinstance(message, Unreadable) else message
        if isinstance(message, Unreadable) and message.code is Code.UNKNOWN_REFERENCE:
            if uplink.device in self._locked.device_ids:
                self._receipts.add_unknown_reference(uplink.device)
            return Refusal(uplink, code, detail, keep_payload=False)
        if not isinstance(origin, Batch | Origin):
            return Refusal(uplink, code, detail)
        chained = origin.prev_commit_seq is not None
        if chained and uplink.device in self._locked.device_ids:
            claim = _claim(origin)
            if code not in _ANSWERED_BY_NEXT:
                claim.rejected = Rejected(origin.batch_id, code, detail)
            self._receipts.add_claim(uplink.device, claim)
        keep_payload = not (chained and code in RESENT_WHEN_CHAINED)
        json = origin.as_json() if isinstance(origin, Batch) and origin.compact else None
        return Refusal(uplink, code, detail, origin.source_table, keep_payload, json)

    def publish(self, refusals: Sequence[Refusal]) -> None:
        """Send the receipts, and store the statuses and dead letters. Holds must be decided."""
        work = self._work
        if self._with_unknown_acks:
            self._resync_devices()
        self._receipts.send(work, self._locked)
        devices.record_statuses(work.connection, self._statuses, self._locked.identities)
        answer_devices(work, self._locked.device_ids, self._reports, self._statuses)
        compact.save_headings(work.connection, self._headings.values())
        dead_letters.record(work.connection, work.source.id, refusals)

    def _keep_heading(self, uplink: Uplink, batch: Batch) -> None:
        """Store the heading of an accepted batch, so that later batches can refer to it."""
        if batch.compact and (heading := batch.compact.own_heading):
            table = (self._locked.device_id(uplink), batch.source_table)
            self._headings[table] = Heading(*table, batch.compact.handle, heading)

    def _apply_status(self, device: str, device_id: int, status: Status) -> None:
        work, sender = self._work, self._locked.identities[device_id]
        lineages = self._locked.lineages_for(device_id, status)
        applied = apply_status(
            status, sender, lineages, work.dedup_log.outranked, work.policy, work.out
        )
        self._statuses[device_id] = status
        self._receipts.add_status(device, applied)

    def _close_control(self, control: SentControl) -> None:
        lineage = self._locked.lineages.get((control.device_id, control.source_table))
        overtaken = controls.acknowledge(self._work.connection, control)
        # A device that does not chain obeys whichever control came last, and that was a stale one.
        if overtaken and not (lineage and lineage.chained):
            holds.send_control(lineage or self._deleted_lineage(control), self._work.out)

    def _resync_devices(self) -> None:
        """Send the current state to base-protocol devices that obey a control that Postgres lost.

        A table with an open control is skipped. That control is resent anyway, and a device that
        acknowledges wrongly must not cause an endless exchange.
        """
        device_ids = self._with_unknown_acks
        waiting = controls.open_tables(self._work.connection, device_ids)
        for table, lineage in self._locked.lineages.items():
            if lineage.device_id in device_ids and not lineage.chained and table not in waiting:
                holds.send_control(lineage, self._work.out)

    def _deleted_lineage(self, control: SentControl) -> Lineage:
        return Lineage(
            id=control.lineage_id,
            source_id=self._work.source.id,
            device_id=control.device_id,
            source=control.source,
            device=control.device,
            source_table=control.source_table,
            server_watermark=control.server_watermark,
            state_version=control.state_version,
        )


def _claim(batch: Batch | Origin) -> Claim:
    claim = Claim(batch.source_table, batch.journal_epoch and batch.journal_epoch.lower())
    if isinstance(batch, Batch):
        claim.published = batch.last_commit_seq
        claim.handle = batch.compact.handle if batch.compact else None
    return claim
