"""The route that compares a lineage's mirror with its device."""

import threading
from contextlib import closing
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from tidegate.access.audit import record_action
from tidegate.api.auth import Manager
from tidegate.api.context import Db
from tidegate.api.fields import Body, Id
from tidegate.errors import Unavailable
from tidegate.lineages import service as lineage_actions
from tidegate.lineages.store import get_lineage
from tidegate.verify.device import DeviceSide, through_outbox
from tidegate.verify.limits import check_device, find_limits
from tidegate.verify.mirror import MirrorSide, check_verifiable
from tidegate.verify.service import MAX_DIFFERENCES, Difference, compare

router = APIRouter(tags=["lineages"])

# Each holds a thread and one of the pool's connections for as long as it takes.
_MAX_CONCURRENT = 4
_slots = threading.BoundedSemaphore(_MAX_CONCURRENT)


class VerifyOptions(Body):
    repair: bool = Field(
        default=False, description="Have the device send the rows that differ again"
    )
    patience_seconds: Annotated[float, Field(ge=0.1, le=600)] = Field(
        default=30, description="How long the device may be silent, or the mirror stand still"
    )


class Verification(BaseModel):
    lineage_id: int
    source: str
    device: str
    source_table: str
    equal: bool = Field(description="No row differs after any repair, and nothing is unproved")
    rows_equal: bool = Field(description="No row that was compared differs, after any repair")
    unproved: list[str] = Field(description="Open gaps, and data that the device keeps back")
    not_compared: list[str] = Field(description="What someone chose to leave out, or accepted")
    device_rows: int
    mirror_rows: int
    differences: list[Difference]
    more: bool = Field(description=f"It stopped at {MAX_DIFFERENCES} differences")
    expired_rows: int | None = Field(
        default=None, description="On the device, and left out because retention expires them"
    )
    changing_rows: int = Field(description="Rewritten so fast that they could not be compared")
    ignored_columns: list[str] = Field(description="Left out of the mirror by the review")
    snapshot_requested: bool = Field(description="The repair is left to a snapshot")
    traffic_bytes: int = Field(description="Verify's own payloads, in both directions")


@router.post("/lineages/{id}/verify")
def verify_lineage(
    id: Id, caller: Manager, connection: Db, body: VerifyOptions | None = None
) -> Verification:
    """Compare the device's rows with the mirror's. It answers when done, which can take minutes."""
    options, lineage = body or VerifyOptions(), get_lineage(connection, id)
    caller.require(lineage.source)
    check_verifiable(lineage)
    check_device(connection, lineage)
    if not _slots.acquire(blocking=False):
        raise Unavailable(f"{_MAX_CONCURRENT} verifications are under way; try again")
    try:
        timeout = options.patience_seconds
        exchange = through_outbox(connection, lineage, timeout)
        with closing(DeviceSide(lineage.source_table, exchange)) as device:
            result = compare(
                device, MirrorSide(connection, lineage, timeout), repair=options.repair
            )
    finally:
        _slots.release()
    if options.repair and result.differences:
        subject = f"{lineage.device}/{lineage.source_table}"
        detail = {"differences": len(result.differences)}
        record_action(connection, caller.name, "lineage.repair", lineage.source, subject, detail)
    if needs_snapshot := options.repair and not (result.equal or result.may_be_expired):
        lineage_actions.snapshot(connection, lineage, caller.name)
    limits = find_limits(connection, lineage, result)
    return Verification(
        lineage_id=lineage.id,
        source=lineage.source,
        device=lineage.device,
        source_table=lineage.source_table,
        equal=result.equal and not limits.unproved,
        rows_equal=result.equal,
        **vars(limits),
        snapshot_requested=needs_snapshot,
        traffic_bytes=device.traffic_bytes,
        **vars(result),
    )
