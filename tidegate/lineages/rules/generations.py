"""Where each epoch's rows come from, when a device's database is replaced or restored.

A new epoch says how it follows the one before. Unless it is the same database, the epoch is a
*boundary*, and no row from before it is overwritten or removed without being kept. Its *origin*
places it on a timeline, which all the device's tables share. A *tick* is a moment on one of those.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import NamedTuple, TypeAlias

from tidegate.lineages.rules import gaps
from tidegate.lineages.rules.changes import Segment
from tidegate.lineages.rules.state import Boundary, Decisions, EndedBy, Lineage, Origin
from tidegate.schemas.batch import Batch
from tidegate.schemas.events import GenerationBegan
from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.values import Value, canonical

Values: TypeAlias = Mapping[str, Value]

TIMELINE_SHIFT = 40
MAX_TIMELINES = 10_000
_ORIGINS_KEPT = 50
_FIRST_ORIGIN = Origin(epoch_rank=0)
# A device that sends no ticks gets the cloud's clock, in steps of this.
_CLOCK_START, _CLOCK_STEP = datetime(2020, 1, 1, tzinfo=UTC), timedelta(milliseconds=10)


class Timeline(NamedTuple):
    """One unbroken history of a device's database. Rows that no origin places are on number 0."""

    number: int
    name: str
    database: str | None
    generation: int


class Era(NamedTuple):
    """Where a segment stands among its lineage's boundaries and origins."""

    generation: int
    protected_below: int
    """Rows of epochs ranked below this may be from another database. 0 if there are none."""
    origin: Origin = _FIRST_ORIGIN

    def tick(self, seq: int, now: datetime) -> int:
        """Return the tick of a journal entry, or of `now` if the device has no such clock."""
        low = seq if self.origin.database else (now - _CLOCK_START) // _CLOCK_STEP
        return self.origin.timeline << TIMELINE_SHIFT | low


def needs_timelines(lineage: Lineage, batch: Batch) -> bool:
    """Return whether `note_boundary` has to be given the device's timelines."""
    is_new = batch.journal_epoch != lineage.journal_epoch
    return bool(batch.origin or (is_new and lineage.journal_epoch))


def check_timelines(batch: Batch, timelines: Sequence[Timeline]) -> None:
    """Raise `Refused` if a batch would give its device too many timelines."""
    is_new = batch.origin and all(each.name != batch.origin.timelines[-1] for each in timelines)
    if is_new and len(timelines) >= MAX_TIMELINES:
        detail = f"this device's database has been replaced {MAX_TIMELINES:,} times"
        raise Refused(Code.TOO_MANY_LINEAGES, detail)


def note_boundary(
    lineage: Lineage, batch: Batch, timelines: list[Timeline], out: Decisions, *, is_migrated: bool
) -> None:
    """Record where a batch comes from, and add to `timelines`. Call it just before `accept`.

    `is_migrated` says that it has another schema than the batch before.
    """
    is_new = batch.journal_epoch != lineage.journal_epoch
    before, sent = (lineage.origins or [_FIRST_ORIGIN])[-1], batch.origin
    if not needs_timelines(lineage, batch) or (before.database and not is_new):
        return
    rank, verdict = lineage.epoch_rank + is_new, "same"
    if is_new and lineage.journal_epoch:
        verdict = (batch.follows or {}).get(lineage.journal_epoch, "unknown")
        if before.database not in (None, sent and sent.database):
            verdict = "replaced"
    is_replaced, origin = verdict == "replaced", None
    if sent:
        origin = _place_on_timeline(lineage, batch, timelines, rank, is_replaced=is_replaced)
    elif is_replaced:  # Each table of such a device counts for itself, and mostly they agree.
        name = f"generation {lineage.generation + 1}"
        timeline = _enter(timelines, name, None, lineage.generation + 1)
        origin = Origin(rank, timeline=timeline.number, ended_by=EndedBy.REPLACEMENT)
    elif verdict != "same" and not (lineage.snapshot_requested or is_migrated):
        origin = Origin(rank, timeline=before.timeline, ended_by=EndedBy.REPLACEMENT)
    if origin:
        lineage.origins = [*lineage.origins, origin][-_ORIGINS_KEPT:]
    earlier = lineage.generation
    shared = [each.generation for each in timelines if sent and each.name == sent.timelines[-1]]
    if is_replaced or not lineage.epoch_rank:
        lineage.generation = max([earlier + is_replaced, *shared])
    # A snapshot without `keep_history` removes all the rows that were kept until now.
    if verdict != "same" or (is_new and lineage.keep_history and not batch.keep_history):
        lineage.boundaries = [*lineage.boundaries, Boundary(rank, is_replaced, earlier)]
    if is_replaced:
        _begin_generation(lineage, batch, timelines, before, out)


def _place_on_timeline(
    lineage: Lineage, batch: Batch, timelines: list[Timeline], rank: int, *, is_replaced: bool
) -> Origin:
    before, sent = (lineage.origins or [_FIRST_ORIGIN])[-1], batch.origin
    assert sent
    if lineage.epoch_rank and not (before.database or is_replaced):
        # The agent was upgraded, so the rows so far are this database's.
        found = [each for each in timelines if each.number == before.timeline]
        old = found[0] if found else Timeline(0, "", None, 1)
        timelines[:] = sorted({*timelines} - {old} | {old._replace(database=sent.database)})
    generation = lineage.generation + is_replaced
    known = {each.name for each in timelines}
    for place, name in enumerate(sent.timelines, 1):
        if name not in known or place == len(sent.timelines):
            # Each that a state file names after its first began with a restore or a replacement.
            newest = max((each.generation for each in timelines), default=0)
            generation = newest + 1 if place > 1 else max(generation, newest)
            database = sent.database if place == len(sent.timelines) else None
            timeline = _enter(timelines, name, database, generation)
    ended_by = EndedBy.DELETE
    if is_replaced:
        was = {before.database, *(t.database for t in timelines if t.number == before.timeline)}
        ended_by = EndedBy.RESTORE if sent.database in was else EndedBy.REPLACEMENT
    kin = tuple(each.number for each in timelines if each.database == sent.database)
    return Origin(
        rank,
        batch.first_commit_seq if rank == lineage.epoch_rank else 0,
        max(timeline.number, before.timeline),
        ended_by,
        sent.database,
        sent.oldest,
        sent.at if timeline.number <= before.timeline else 0,
        kin,
        lineage.highest_entry if len(kin) > 1 else 0,
    )


def _enter(timelines: list[Timeline], name: str, database: str | None, generation: int) -> Timeline:
    """Return the timeline of this name, after adding it or giving it its database."""
    for place, each in enumerate(timelines):
        if each.name == name:
            timelines[place] = each._replace(database=each.database or database)
            return timelines[place]
    timelines.append(
        Timeline(1 + (timelines[-1].number if timelines else 0), name, database, generation)
    )
    return timelines[-1]


def _begin_generation(
    lineage: Lineage, batch: Batch, timelines: list[Timeline], before: Origin, out: Decisions
) -> None:
    lineage.generation_began_at, lineage.record_counts = out.now, {}
    out.emit(
        GenerationBegan(
            **out.next_header(lineage),
            generation=lineage.generation,
            journal_epoch=batch.journal_epoch or "",
            keep_history=batch.keep_history,
        )
    )
    # A state file that knows the last timeline has sent what it had of it.
    named = batch.origin.timelines if batch.origin else ()
    if not any(each.number == before.timeline and each.name in named for each in timelines):
        gaps.record_lost_unit(lineage, batch, out)


def era_of(segment: Segment) -> Era:
    """Return the era of a segment that is not yet written."""
    era, batch = _era_of_epoch(segment), segment.batch
    # The end of a snapshot displaces only the rows of earlier epochs.
    below = segment.epoch_rank + (not batch.snapshot_complete)
    return era._replace(protected_below=below) if batch.unproven else era


def _era_of_epoch(segment: Segment) -> Era:
    lineage, rank = segment.lineage, segment.epoch_rank
    generation, protected_below, origin = lineage.generation, 0, _FIRST_ORIGIN
    for boundary in reversed(lineage.boundaries):
        if boundary.epoch_rank <= rank:
            protected_below = boundary.epoch_rank
            break
        if boundary.replaced:
            generation = boundary.generation_before or generation - 1
    for each in lineage.origins:
        if (each.epoch_rank, each.from_seq) <= (rank, segment.batch.last_commit_seq):
            origin = each
    return Era(generation, protected_below, origin)


class Break(NamedTuple):
    """Where the rows of the epochs below a rank end, unless they are sent again."""

    below_rank: int
    tick: int
    ended_by: EndedBy


def breaks_before(segment: Segment, now: datetime) -> list[Break]:
    """Return the breaks between a segment and earlier epochs, in order. The first applies."""
    era, origins = _era_of_epoch(segment), segment.lineage.origins
    found, timeline = [], 0
    passed = [each for each in origins if each.epoch_rank <= segment.epoch_rank]
    for place, origin in enumerate(passed):
        tick = era._replace(origin=origin).tick(origin.at, now)
        # A snapshot that the next timeline cut short says nothing of the rows that it lacks.
        # They end with their timeline, for all tables at the same tick, so that joins hold.
        if passed[-1].timeline > timeline:
            tick = (timeline + 1 if place else origin.timeline or 1) << TIMELINE_SHIFT
        causes = (each.ended_by for each in passed[place:] if each.ended_by != EndedBy.DELETE)
        found.append(Break(origin.epoch_rank, tick, next(causes, EndedBy.DELETE)))
        timeline = origin.timeline
    return [*found, Break(segment.epoch_rank, era.tick(era.origin.at, now), EndedBy.DELETE)]


def split_by_era(run: Sequence[Segment]) -> list[Sequence[Segment]]:
    """Cut one lineage's segments where their epoch, era or schema changes."""
    if len(run) == 1:
        return [run]
    pieces = groupby(run, lambda each: (each.epoch_rank, each.review_id, era_of(each)))
    return [list(segments) for _, segments in pieces]


def drop_passed_boundaries(written: Segment) -> None:
    """Forget the boundaries and origins that no longer concern a row, after this segment."""
    lineage, is_complete = written.lineage, written.batch.snapshot_complete
    if boundaries := lineage.boundaries:
        needed = written.epoch_rank + 1 if is_complete else _era_of_epoch(written).protected_below
        lineage.boundaries = [each for each in boundaries if each.epoch_rank >= needed]
    if is_complete and len(lineage.origins) > 1:
        own = _era_of_epoch(written).origin.epoch_rank
        lineage.origins = [each for each in lineage.origins if each.epoch_rank >= own]


def is_unchanged(held: Values, sent: Values) -> bool:
    """Whether `sent` has exactly each value of `held`. An unreadable row, with none, is changed."""
    return bool(held) and all(_is_same(value, sent.get(name)) for name, value in held.items())


def _is_same(one: Value, other: Value) -> bool:
    one, other = canonical(one), canonical(other)
    return one == other and type(one) is type(other)
