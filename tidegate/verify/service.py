"""Verifies one lineage: compares its rows, repairs them if asked, and says what is unproved."""

from contextlib import closing

from tidegate.access.audit import record_action
from tidegate.db.connections import Connection
from tidegate.errors import Conflict
from tidegate.fleet.requests import waiting_slot
from tidegate.jobs.rules import Scope
from tidegate.jobs.watched import watched
from tidegate.lineages import service as lineage_actions
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.store import get_lineage
from tidegate.verify.compare import compare
from tidegate.verify.device import DeviceSide, through_outbox
from tidegate.verify.limits import check_device, find_limits
from tidegate.verify.mirror import MirrorSide, check_verifiable, why_not_repair
from tidegate.verify.models import Verification

PATIENCE_SECONDS = 30
_GRACE_SECONDS = 30


def verify(
    connection: Connection,
    lineage: Lineage,
    actor: str,
    *,
    repair: bool,
    timeout: float = PATIENCE_SECONDS,
) -> Verification:
    """Compare the two sides, and with `repair` have the device send the rows that differ again.

    `timeout` is how long the device may be silent, or the mirror stand still.
    """
    check_verifiable(lineage)
    check_device(connection, lineage)
    if repair:
        _check_repairable(lineage)

    def audit_repair(differences: int) -> None:
        """Once the device is asked, it sends the rows, whether or not this request ends well."""
        _check_repairable(get_lineage(connection, lineage.id))
        subject, detail = f"{lineage.device}/{lineage.source_table}", {"differences": differences}
        record_action(connection, actor, "lineage.repair", lineage.source, subject, detail)

    scope = Scope(lineage.source_id, lineage.source, lineage.source_table, lineage.device)
    with waiting_slot(), watched(connection, scope, actor, timeout + _GRACE_SECONDS) as progress:
        exchange = through_outbox(connection, lineage, timeout, progress.add)
        mirror = MirrorSide(connection, lineage, timeout, progress)
        with closing(DeviceSide(lineage.source_table, exchange)) as device:
            result = compare(device, mirror, repair=repair, before_repair=audit_repair)
    if needs_snapshot := repair and not (result.equal or result.may_be_expired):
        lineage_actions.snapshot(connection, lineage, actor)
    limits = find_limits(connection, lineage, result)
    outcome = {
        "lineage_id": lineage.id,
        "source": lineage.source,
        "device": lineage.device,
        "source_table": lineage.source_table,
        "equal": result.equal and not limits.unproved,
        "rows_equal": result.equal,
        "snapshot_requested": needs_snapshot,
        "traffic_bytes": device.traffic_bytes,
    }
    return Verification.of(vars(limits) | vars(result) | outcome)


def _check_repairable(lineage: Lineage) -> None:
    if obstacle := why_not_repair(lineage):
        raise Conflict(obstacle)
