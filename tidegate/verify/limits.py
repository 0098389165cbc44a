"""What a comparison of rows cannot prove."""

from collections import Counter
from dataclasses import dataclass, field

from tidegate.db.connections import Connection
from tidegate.diagnosis.gather import gather_facts
from tidegate.diagnosis.models import Cause, Finding
from tidegate.diagnosis.rules.completeness import device_fault_findings, incomplete_findings
from tidegate.diagnosis.rules.facts import Facts
from tidegate.errors import Conflict
from tidegate.fleet.store import get_device
from tidegate.lineages.rules.state import Lineage
from tidegate.mirror.history.holders import holders_of
from tidegate.mirror.read.misfits import count_misfits
from tidegate.mirror.read.reads import mappings_of
from tidegate.sources.store import get_source
from tidegate.terminal import counted
from tidegate.verify.compare import Comparison

_UNABLE = (Cause.DUPLICATE_IDENTITY, Cause.DISK_FULL, Cause.TWO_PATHS, Cause.CANNOT_RUN)


@dataclass
class Limits:
    """What a finished comparison leaves open, as sentences for the operator.

    `unproved` may hide a difference. `not_compared` is what someone excluded or acknowledged.
    """

    unproved: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
    misfits: dict[str, int] = field(default_factory=dict)


def check_device(connection: Connection, lineage: Lineage) -> None:
    """Raise `Conflict` if two agents would answer, or the one cannot."""
    for finding in device_fault_findings(_gather(connection, lineage)):
        if finding.cause in _UNABLE:
            raise Conflict(_describe(finding))


def find_limits(connection: Connection, lineage: Lineage, result: Comparison) -> Limits:
    """Say what a finished comparison leaves open.

    Call it afterwards: the comparison's own read may be what shows the device a gap.
    """
    facts, limits = _gather(connection, lineage), Limits()
    for table in facts.tables:
        found = incomplete_findings(facts, table)
        limits.unproved += [_describe(finding) for finding in found if finding.problem]
        for gap in table.lineage.gaps if table.lineage else ():
            if gap.acknowledged_at:
                when = f"{gap.recorded_at:%Y-%m-%d}"
                limits.not_compared.append(f"an acknowledged gap of {when}: {gap.detail}")
    limits.not_compared += [f"the ignored column {name!r}" for name in result.ignored_columns]
    if result.erased_rows:
        limits.not_compared.append(f"{counted(result.erased_rows, 'erased row')} on the device")
    if expiry := result.expiry:
        which = f"whose {expiry.column} is before {expiry.cutoff:%Y-%m-%d %H:%M} UTC"
        if result.expired_rows:
            rows = counted(result.expired_rows, "row")
            limits.not_compared.append(f"{rows} on the device {which}, which retention expires")
        elif result.may_be_expired:
            limits.unproved.append(
                f"retention: Rows {which} are expired, and the device's agent is too old to tell "
                "them from rows that are missing. Upgrade it, or ask for a snapshot."
            )
    extra = result.mirror_rows + result.erased_rows - result.device_rows
    if lineage.keep_history and extra > 0:
        limits.not_compared.append(f"{counted(extra, 'kept row')} that the device no longer has")
    limits.misfits = _count_misfits(connection, lineage)
    return limits


def _count_misfits(connection: Connection, lineage: Lineage) -> dict[str, int]:
    holders = holders_of(connection, lineage.source, mappings_of(connection, lineage))
    counts = Counter[str]()
    for (_, column), rows in sorted(count_misfits(connection, holders, lineage.device).items()):
        counts[column] += rows
    return dict(counts)


def _gather(connection: Connection, lineage: Lineage) -> Facts:
    source = get_source(connection, lineage.source)
    device = get_device(connection, source, lineage.device)
    return gather_facts(connection, source, device, "unknown", lineage.source_table)


def _describe(finding: Finding) -> str:
    return " ".join([f"{finding.cause}: {finding.summary}.", *finding.details])
