"""What becomes of mirrored rows when a device's database is replaced or restored.

A new epoch says how it follows the one before. Unless it is the same database, the epoch is a
*boundary*, and no row from before it is overwritten or removed without being kept.
"""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple, TypeAlias

from tidegate.lineages.rules.changes import Segment, completed_rank
from tidegate.lineages.rules.state import Boundary, Decisions, Lineage
from tidegate.schemas.batch import Batch
from tidegate.schemas.events import GenerationBegan
from tidegate.schemas.values import Value, canonical

Values: TypeAlias = Mapping[str, Value]


class Era(NamedTuple):
    """Where an epoch stands among its lineage's boundaries."""

    generation: int
    protected_below: int
    """Rows of epochs ranked below this may be from another database. 0 if there are none."""


class Fate(Enum):
    """What becomes of a protected row when its key is written again."""

    OVERWRITTEN = auto()
    """The new row has all its values, so nothing is lost."""
    KEPT_IN_MIRROR = auto()
    KEPT_IN_HISTORY = auto()


def note_boundary(lineage: Lineage, batch: Batch, out: Decisions) -> None:
    """Record a boundary if the batch begins one. Call it just before `ingest.rules.accept`."""
    if not (lineage.journal_epoch and batch.journal_epoch not in (None, lineage.journal_epoch)):
        return
    database = (batch.follows or {}).get(lineage.journal_epoch)
    # A snapshot without `keep_history` removes all the rows that were kept until now.
    if database == "same" and (batch.keep_history or not lineage.keep_history):
        return
    boundary = Boundary(lineage.epoch_rank + 1, replaced=database == "replaced")
    lineage.boundaries = [*lineage.boundaries, boundary]
    if boundary.replaced:
        lineage.generation += 1
        lineage.generation_began_at = out.now
        out.emit(
            GenerationBegan(
                **out.next_header(lineage),
                generation=lineage.generation,
                journal_epoch=batch.journal_epoch or "",
                keep_history=batch.keep_history,
            )
        )


def era_of(segment: Segment) -> Era:
    """Return the era of a segment that is not yet written."""
    era, batch = _era_of_epoch(segment), segment.batch
    # The end of a snapshot displaces only the rows of earlier epochs.
    below = segment.epoch_rank + (not batch.snapshot_complete)
    return era._replace(protected_below=below) if batch.unproven else era


def _era_of_epoch(segment: Segment) -> Era:
    generation, protected_below = segment.lineage.generation, 0
    for boundary in segment.lineage.boundaries:
        if boundary.epoch_rank <= segment.epoch_rank:
            protected_below = boundary.epoch_rank
        elif boundary.replaced:
            generation -= 1
    return Era(generation, protected_below)


def split_by_era(run: Sequence[Segment]) -> list[Sequence[Segment]]:
    """Cut one lineage's segments at its boundaries. Merging across one would lose rows."""
    if not (run[0].lineage.boundaries or any(segment.batch.unproven for segment in run)):
        return [run]
    return [list(segments) for _, segments in groupby(run, era_of)]


def drop_passed_boundaries(written: Segment) -> None:
    """Forget the boundaries that no longer protect a row, now that this segment is mirrored."""
    if boundaries := written.lineage.boundaries:
        needed = written.epoch_rank + 1 if completed_rank(written) else _era_of_epoch(written)[1]
        written.lineage.boundaries = [each for each in boundaries if each.epoch_rank >= needed]


def fate_of(held: Values, sent: Values, *, may_stay: bool) -> Fate:
    """Decide what becomes of the row `held` when `sent` takes its key.

    It `may_stay` if it is of an earlier generation, in a table with `keep_history`.
    """
    if is_unchanged(held, sent):
        return Fate.OVERWRITTEN
    # A backup from before a column was added has the same row, with less in it.
    is_same_row = sent.keys() < held.keys() and is_unchanged(sent, held)
    return Fate.KEPT_IN_MIRROR if may_stay and not is_same_row else Fate.KEPT_IN_HISTORY


def is_unchanged(held: Values, sent: Values) -> bool:
    """Whether `sent` has exactly each value of `held`. An unreadable row, with none, is changed."""
    return bool(held) and all(_is_same(value, sent.get(name)) for name, value in held.items())


def _is_same(one: Value, other: Value) -> bool:
    one, other = canonical(one), canonical(other)
    return one == other and type(one) is type(other)
