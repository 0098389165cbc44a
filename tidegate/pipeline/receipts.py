"""Makes the receipts for chained devices, once everything else in the transaction is decided."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from tidegate.lineage.model import Lineage
from tidegate.lineage.receipts import Claim, table_receipt
from tidegate.pipeline.unit_of_work import UnitOfWork
from tidegate.schemas.downlink import Downlink, Receipt, TableReceipt
from tidegate.schemas.uplink import Status
from tidegate.topics.mqtt import Down


class PendingReceipts:
    """The batches and statuses of one transaction that still need a receipt."""

    def __init__(self) -> None:
        self._claims: defaultdict[str, dict[tuple[str, str | None], Claim]] = defaultdict(dict)
        self._statuses: list[tuple[str, Status]] = []

    def add_claim(self, device: str, claim: Claim) -> None:
        """Note a batch. One receipt answers all of a device's batches."""
        merged = self._claims[device].setdefault((claim.source_table, claim.journal_epoch), claim)
        merged.published = max(merged.published, claim.published)
        merged.rejected = merged.rejected or claim.rejected

    def add_status(self, device: str, status: Status) -> None:
        self._statuses.append((device, status))

    def send(
        self,
        work: UnitOfWork,
        device_ids: Mapping[str, int],
        lineages: Mapping[tuple[int, str], Lineage],
    ) -> None:
        """Send each device one receipt for its batches, and one for each status."""

        def answer(device: str, claims: Iterable[Claim], request_id: str | None = None) -> None:
            tables = []
            for claim in claims:
                lineage = lineages.get((device_ids[device], claim.source_table))
                outranked = work.ledger.outranked(lineage, claim.journal_epoch)
                tables.append(table_receipt(lineage, claim, outranked, work.out))
            send_receipt(work, device, tables, request_id)

        for device, claims in self._claims.items():
            answer(device, claims.values())
        for device, status in self._statuses:
            reported = (
                Claim(
                    t.source_table,
                    t.journal_epoch and t.journal_epoch.lower(),
                    t.published_commit_seq,
                )
                for t in status.tables
            )
            answer(device, reported, status.request_id)


def send_receipt(
    work: UnitOfWork, device: str, tables: list[TableReceipt], request_id: str | None = None
) -> None:
    """Add a receipt to the downlinks that commit with the transaction."""
    limit = work.policy.in_flight_bytes
    receipt = Receipt(
        format_version=1, request_id=request_id, max_payload_bytes=limit, tables=tables
    )
    payload = msgspec.json.encode(receipt)
    work.downlinks.append(Downlink(work.source.name, device, Down.RECEIPT, payload))
