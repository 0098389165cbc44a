"""Handles the messages of one transaction. Each is parsed, a duplicate, or refused."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from tidegate.lineage import holds
from tidegate.lineage.model import Lineage
from tidegate.lineage.receipts import Claim
from tidegate.pipeline.batches import Batches, Table
from tidegate.pipeline.receipts import Answers
from tidegate.pipeline.unit_of_work import UnitOfWork
from tidegate.schemas.batch import Batch
from tidegate.schemas.decode import Message, Origin, decode, read_origin
from tidegate.schemas.downlink import Rejected
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.rejections import RESENT_WHEN_CHAINED, Code, Refused
from tidegate.schemas.uplink import Ack, Observation, Reply, Status
from tidegate.store import controls, dead_letters, observations, positions
from tidegate.store.controls import SentControl
from tidegate.store.dead_letters import Refusal
from tidegate.store.metrics import Metric, rejected_with
from tidegate.topics.mqtt import Up

# The receipt's `next` already says what to do about these.
_ANSWERED_BY_NEXT = (Code.SEQUENCE_GAP, Code.STALE_EPOCH)


class Unreadable(Refused):
    """A refusal, with whatever could still be read of the batch."""

    def __init__(self, code: Code, detail: str, origin: Origin | None = None) -> None:
        super().__init__(code, detail)
        self.origin = origin


Received: TypeAlias = tuple[Uplink, Message | Unreadable]


def read(uplink: Uplink) -> Message | Unreadable:
    if uplink.size > len(uplink.payload):
        detail = f"its {uplink.size} bytes are more than the source's in_flight_bytes"
        return Unreadable(Code.PAYLOAD_TOO_LARGE, detail)
    try:
        return decode(uplink.channel, uplink.payload)
    except Refused as refused:
        return Unreadable(refused.code, refused.detail, origin_of(uplink))


def origin_of(uplink: Uplink) -> Origin | None:
    return read_origin(uplink.payload) if uplink.channel in (Up.ROWS, Up.TELEMETRY) else None


class Ingestion:
    """Making one locks every lineage that the messages name."""

    def __init__(self, work: UnitOfWork, received: Sequence[Received]) -> None:
        self._work, self._received, connection = work, received, work.connection
        names = {uplink.device for uplink, _ in received}
        self._devices = positions.device_ids(connection, work.source.id, names)
        acks = {m.control_id.lower() for _, m in received if isinstance(m, Ack)}
        self._controls = controls.find(connection, acks)
        batches = [pair for pair in received if isinstance(pair[1], Batch)]
        others = [pair for pair in received if not isinstance(pair[1], Batch)]
        self._batches = Batches(work, set(self._tables(batches)), set(self._tables(others)))
        self._answers = Answers()
        self._statuses: dict[int, Status] = {}
        self._refusals: list[Refusal] = []

    def run(self) -> None:
        metrics = self._work.metrics
        for uplink, message in self._received:
            try:
                if self._handle(uplink, message, retried=False):
                    count, size = Metric.MESSAGES_PARSED, Metric.BYTES_PARSED
                else:
                    count, size = Metric.MESSAGES_DUPLICATE, Metric.BYTES_DUPLICATE
            except Refused as refused:
                self._refuse(uplink, message, refused)
                count, size = Metric.MESSAGES_REJECTED, Metric.BYTES_REJECTED
                metrics[rejected_with(refused.code)] += 1
            metrics[count] += 1
            metrics[size] += uplink.size
        metrics[Metric.MESSAGES_RECEIVED] += len(self._received)
        metrics[Metric.BYTES_RECEIVED] += sum(uplink.size for uplink, _ in self._received)
        self._finish()

    def retry(self) -> bool:
        """For one dead letter, which was counted when it came. Raises `Refused`."""
        taken = self._handle(*self._received[0], retried=True)
        self._finish()
        return taken

    def _finish(self) -> None:
        work = self._work
        self._batches.write()
        self._answers.send(work, self._devices, self._batches.lineages)
        positions.record_statuses(work.connection, self._statuses)
        dead_letters.record(work.connection, work.source.id, self._refusals)

    def _tables(self, received: Sequence[Received]) -> Iterator[Table]:
        for uplink, message in received:
            if (device_id := self._devices.get(uplink.device)) is None:
                continue
            match message:
                case Batch(source_table=table) | Unreadable(origin=Origin(source_table=table)):
                    yield device_id, table
                case Status():
                    yield from ((device_id, each.source_table) for each in message.tables)
                case Ack() if control := self._acknowledged(message, device_id):
                    yield device_id, control.source_table

    def _handle(self, uplink: Uplink, message: Message | Unreadable, *, retried: bool) -> bool:
        """False for a duplicate."""
        if (device_id := self._devices.get(uplink.device)) is None:
            raise Refused(Code.UNKNOWN_DEVICE, "the device is deleted, or that cannot be its name")
        match message:
            case Batch():
                taken = self._batches.take(uplink, device_id, message, retried=retried)
                if message.chained:
                    self._answers.to_batch(uplink.device, _claim(message))
                return taken
            case Unreadable():
                raise Refused(message.code, message.detail)
            case Status():
                self._statuses[device_id] = message
                self._answers.to_status(uplink.device, message)
            case Ack() if control := self._acknowledged(message, device_id):
                self._close(control)
            case Observation():
                observations.record(self._work.connection, device_id, message)
            case Reply():
                positions.record_reply(self._work.connection, device_id, message, uplink.payload)
        return True

    def _acknowledged(self, ack: Ack, device_id: int) -> SentControl | None:
        control = self._controls.get(ack.control_id.lower())
        return control if control and control.device_id == device_id else None

    def _close(self, control: SentControl) -> None:
        lineage = self._batches.lineages.get((control.device_id, control.source_table))
        overtaken = controls.acknowledge(self._work.connection, control)
        # A device that does not chain obeys whichever control came last, and that was a stale one.
        if overtaken and not (lineage and lineage.chained):
            holds.send_control(lineage or self._deleted_lineage(control), self._work.out)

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

    def _refuse(self, uplink: Uplink, message: Message | Unreadable, refused: Refused) -> None:
        code, detail = refused.code, refused.detail
        origin = message.origin if isinstance(message, Unreadable) else message
        if not isinstance(origin, Batch | Origin):
            self._refusals.append(Refusal(uplink, code, detail))
            return
        chained = origin.prev_commit_seq is not None
        keep = not (chained and code in RESENT_WHEN_CHAINED)
        self._refusals.append(Refusal(uplink, code, detail, origin.source_table, keep))
        if chained and uplink.device in self._devices:
            claim = _claim(origin)
            if code not in _ANSWERED_BY_NEXT:
                claim.rejected = Rejected(origin.batch_id, code, detail)
            self._answers.to_batch(uplink.device, claim)


def _claim(batch: Batch | Origin) -> Claim:
    published = batch.last_commit_seq if isinstance(batch, Batch) else 0
    return Claim(batch.source_table, batch.journal_epoch and batch.journal_epoch.lower(), published)
