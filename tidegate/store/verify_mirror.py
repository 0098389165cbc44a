"""The mirror's side of a verification."""

import time
from collections.abc import Iterator

from msgspec import UNSET

from tidegate.device import values
from tidegate.device.digests import row_digest
from tidegate.errors import Conflict, Unavailable
from tidegate.lineage.model import Lineage
from tidegate.schemas.values import Tagged, Value
from tidegate.store.database import Connection
from tidegate.store.lineages import get_lineage
from tidegate.store.mirror_reads import MirrorRow, all_mirror_rows, mappings_of, mirror_rows
from tidegate.store.verify_device import Answer

_POLL_SECONDS = 0.05


def check_verifiable(lineage: Lineage) -> None:
    if lineage.kind == "telemetry":
        raise Conflict("this lineage is telemetry, which the device does not keep")
    if not lineage.chained:
        raise Conflict("this device speaks only the base protocol, so it cannot be verified")
    if lineage.staged_batches and lineage.mirror_stopped:
        raise Conflict(
            f"{lineage.staged_rows} rows are staged, and held from the mirror by"
            f" {' and '.join(lineage.holds)}"
        )


def digest_of(row: MirrorRow, columns: list[str]) -> str:
    return row_digest(row.key, map(_as_in_sqlite, map(row.values.get, columns)))


class Mirror:
    """One lineage's rows. It holds no transaction open, so it keeps nothing waiting."""

    def __init__(self, connection: Connection, lineage: Lineage, patience: float) -> None:
        self.lineage = lineage
        self._connection, self._patience = connection, patience

    def catch_up(self, answer: Answer) -> None:
        """Wait until all that the device had queued when it answered is mirrored."""
        wanted = answer.queued_commit_seq
        least, moved_at = None, time.monotonic()
        while time.monotonic() - moved_at < self._patience:
            lineage = self.lineage = get_lineage(self._connection, self.lineage.id)
            check_verifiable(lineage)
            have = lineage.server_watermark if lineage.journal_epoch == answer.journal_epoch else 0
            left = (max(wanted - have, 0), lineage.staged_batches)
            if left == (0, 0):
                return
            if have < wanted and lineage.device_paused:
                raise Conflict("the lineage is paused, and the device holds changes to it")
            if least is None or left < least:
                least, moved_at = left, time.monotonic()
            time.sleep(_POLL_SECONDS)
        raise Unavailable(
            f"the mirror is behind the device, and came no nearer in {self._patience:g} s"
        )

    def mapped(self, schema_hash: str, columns: list[str]) -> list[str]:
        """Those of the device's columns that the review did not choose to ignore."""
        review_id = dict(self.lineage.known_schemas).get(schema_hash, 0)
        if not (mapping := mappings_of(self._connection, self.lineage).get(review_id)):
            raise Conflict("the table's schema on the device is not an approved one")
        return [name for name in columns if name not in mapping.ignored]

    def rows(self) -> Iterator[MirrorRow]:
        return all_mirror_rows(self._connection, self.lineage)

    def find(self, keys: list[str]) -> dict[str, MirrorRow]:
        return {row.key: row for row in mirror_rows(self._connection, self.lineage, keys=keys)}


def _as_in_sqlite(value: Value) -> values.Value:
    if not isinstance(value, Tagged):
        return value
    if value.blob is not UNSET:
        return value.blob
    return float(str(value.real)) if value.text is UNSET else values.decode_text(value.text)
