"""Keeps rows that retention has expired from coming back with a snapshot or a repair."""

from collections.abc import Sequence

from msgspec.structs import replace

from tidegate.lineage.changes import Segment
from tidegate.mapping.retention import expired_positions, expiry_of
from tidegate.mirror.writes import lock_held_keys
from tidegate.pipeline.targets import Targets
from tidegate.pipeline.unit_of_work import UnitOfWork


def without_expired(
    work: UnitOfWork, targets: Targets, run: Sequence[Segment]
) -> Sequence[Segment]:
    """Return one lineage's segments without the rows that arrive expired.

    Such a row is still written if it replaces another version, which would otherwise stay.
    """
    lineage = run[0].lineage
    if not (retention := work.policy.retention(lineage.source_table)):
        return run
    mappings = {r.id: r.mapping for r in targets.approved(lineage.source_table) if r.mapping}
    expired: list[set[int]] = []
    for segment in run:
        batch, expiry = segment.batch, None
        if batch.keep_history or batch.kind == "telemetry":
            cutoff = retention.cutoff(work.out.now)
            expiry = expiry_of(retention.column, cutoff, batch.kind, mappings, segment.review_id)
        expired.append(set(expired_positions(segment.rows, expiry) if expiry else ()))
    if not any(expired):
        return run
    unwanted: set[str] = set()
    wanted: set[str] = set()
    for segment, positions in zip(run, expired, strict=True):
        unwanted.update(segment.keys[n] for n in positions)
        wanted.update(key for n, key in enumerate(segment.keys) if n not in positions)
    unwanted -= wanted
    for table in {mappings[segment.review_id].table for segment in run}:
        held = lock_held_keys(
            work.connection, work.source.name, table, {lineage.device: list(unwanted)}
        )
        unwanted -= {key for _, key in held}
    return [_without(segment, unwanted) for segment in run]


def _without(segment: Segment, keys: set[str]) -> Segment:
    kept = [n for n, key in enumerate(segment.keys) if key not in keys]
    return replace(
        segment, rows=[segment.rows[n] for n in kept], keys=[segment.keys[n] for n in kept]
    )
