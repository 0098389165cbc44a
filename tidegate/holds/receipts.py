"""Makes the receipts for chained devices, once everything else in the transaction is decided."""

from collections import defaultdict

import msgspec

from tidegate.holds.rules.receipts import AppliedStatus, Claim, answer_status, table_receipt
from tidegate.ingest.locking import Locked
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages.rules.state import Lineage
from tidegate.schemas.compact import answer_payload, encode_receipt
from tidegate.schemas.downlink import Downlink, Receipt, TableReceipt
from tidegate.topics.mqtt import Down
from tidegate.wire.compact import FORGET_ALL


class PendingReceipts:
    """The batches and statuses of one transaction that still need a receipt."""

    def __init__(self) -> None:
        self._claims: defaultdict[str, dict[tuple[str, str | None], Claim]] = defaultdict(dict)
        self._statuses: list[tuple[str, AppliedStatus]] = []
        self._unknown_references: set[str] = set()

    def add_claim(self, device: str, claim: Claim) -> None:
        """Note a batch. One receipt answers all of a device's batches."""
        merged = self._claims[device].setdefault((claim.source_table, claim.journal_epoch), claim)
        merged.published = max(merged.published, claim.published)
        merged.rejected = merged.rejected or claim.rejected

    def add_status(self, device: str, status: AppliedStatus) -> None:
        self._statuses.append((device, status))

    def add_unknown_reference(self, device: str) -> None:
        """Note that the device has named a heading or a status that is not stored."""
        self._unknown_references.add(device)

    def send(self, work: UnitOfWork, locked: Locked) -> None:
        """Send each device one receipt for its batches, and one for each status."""
        outranked = work.dedup_log.outranked
        for device, claims in self._claims.items():
            tables = []
            for claim in claims.values():
                lineage = locked.lineages.get((locked.device_ids[device], claim.source_table))
                older = outranked(lineage, claim.journal_epoch)
                tables.append(table_receipt(lineage, claim, older, work.out))
            receipt = _receipt(work, tables)
            handles = [claim.handle for claim in claims.values()]
            _post(work, device, encode_receipt(receipt, handles) or msgspec.json.encode(receipt))
        for device, applied in self._statuses:
            lineages = locked.lineages_for(locked.device_ids[device], applied.status)
            answer = answer_status(applied, lineages, outranked, work.policy, work.out)
            _post(work, device, answer_payload(answer, applied.status))
        for device in self._unknown_references:
            _post(work, device, FORGET_ALL)


def send_receipt(
    work: UnitOfWork, device: str, tables: list[TableReceipt], request_id: str | None = None
) -> None:
    """Add a receipt to the downlinks that commit with the transaction."""
    _post(work, device, msgspec.json.encode(_receipt(work, tables, request_id)))


def _receipt(
    work: UnitOfWork, tables: list[TableReceipt], request_id: str | None = None
) -> Receipt:
    limit = work.policy.in_flight_bytes
    return Receipt(format_version=1, request_id=request_id, max_payload_bytes=limit, tables=tables)


def _post(work: UnitOfWork, device: str, payload: bytes) -> None:
    work.downlinks.append(Downlink(work.source.name, device, Down.RECEIPT, payload))


def ask_for_snapshot(work: UnitOfWork, lineage: Lineage) -> None:
    """Ask the device for a snapshot now, and again in every receipt until a new epoch arrives."""
    lineage.snapshot_requested = True
    claim = Claim(lineage.source_table, lineage.journal_epoch)
    send_receipt(work, lineage.device, [table_receipt(lineage, claim, (), work.out)])
