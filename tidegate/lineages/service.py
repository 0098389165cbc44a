"""What an operator can do to a lineage. Each raises `Conflict` where it does not apply."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from operator import attrgetter

from tidegate.access.audit import record_action
from tidegate.db.connections import Connection
from tidegate.db.notifications import Signal, notify
from tidegate.errors import Conflict, NotFound
from tidegate.holds.receipts import ask_for_snapshot
from tidegate.holds.rules import breaker, holds
from tidegate.ingest.store import staging
from tidegate.ingest.unit_of_work import UnitOfWork, unit_of_work
from tidegate.jobs.runner import Waiter, finish
from tidegate.lineages import removal
from tidegate.lineages.models import Action
from tidegate.lineages.rules import gaps
from tidegate.lineages.rules.state import Hold, Lineage
from tidegate.lineages.store import lock_by_id
from tidegate.verify.mirror import check_verifiable

_LINEAGES_AT_ONCE = 500
_BASE_PROTOCOL = "this device speaks only the base protocol, so it cannot be asked for a snapshot"


def applicable(lineage: Lineage) -> list[Action]:
    """List the actions that the lineage's state allows, for an interface to offer."""
    allowed: dict[Action, bool] = {
        "reset-materialization": lineage.materialization_last_error is not None,
        "acknowledge-gaps": bool(lineage.open_gaps),
        "resume" if Hold.OPERATOR in lineage.holds else "pause": True,
        "verify": False,
        "snapshot": lineage.chained,
        "discard-staged": bool(lineage.staged_batches),
    }
    with suppress(Conflict):
        check_verifiable(lineage)
        allowed["verify"] = True
    return [action for action, applies in allowed.items() if applies]


@contextmanager
def unchanging(connection: Connection, seen: Lineage) -> Iterator[Lineage]:
    """Give a lineage as it is now, and let nobody else change it until the block has committed."""
    with unit_of_work(connection, seen.source):
        if not (locked := lock_by_id(connection, [seen.id])):
            raise NotFound(f"there is no lineage {seen.id}")
        yield locked[0]


def pause(connection: Connection, seen: Lineage, actor: str, reason: str | None) -> None:
    with _acting(connection, seen, actor, "pause", reason=reason) as (work, lineage):
        if Hold.OPERATOR in lineage.holds:
            raise Conflict("an operator has already paused this lineage")
        holds.set_hold(lineage, Hold.OPERATOR, _pause_note(actor, reason), work.out)


def resume(connection: Connection, seen: Lineage, actor: str) -> None:
    with _acting(connection, seen, actor, "resume") as (work, lineage):
        if Hold.OPERATOR not in lineage.holds:
            others = f", and cannot lift {', '.join(lineage.holds)}" if lineage.holds else ""
            raise Conflict(f"resume finds no operator's hold on this lineage{others}")
        holds.release_hold(lineage, Hold.OPERATOR, work.out)


def reset(connection: Connection, seen: Lineage, actor: str, *, resume: bool) -> None:
    with _acting(connection, seen, actor, "reset", resume=resume) as (work, lineage):
        breaker.reset(lineage, actor, resume=resume, out=work.out)


def snapshot(connection: Connection, seen: Lineage, actor: str) -> None:
    with _acting(connection, seen, actor, "snapshot") as (work, lineage):
        if not lineage.chained:
            raise Conflict(_BASE_PROTOCOL)
        ask_for_snapshot(work, lineage)


def discard_staged(connection: Connection, seen: Lineage, actor: str, *, force: bool) -> None:
    with _acting(connection, seen, actor, "discard_staged", force=force) as (work, lineage):
        if lineage.staged_batches and not (lineage.chained or force):
            raise Conflict(
                f"{_BASE_PROTOCOL}: the rows would be lost. `force` discards them anyway"
            )
        holds.discard_staged(lineage, work.out)
        staging.remove_all(connection, lineage.id)
        if lineage.chained:
            ask_for_snapshot(work, lineage)


def acknowledge_gaps(connection: Connection, seen: Lineage, actor: str, reason: str | None) -> None:
    with _acting(connection, seen, actor, "acknowledge_gaps", reason=reason) as (work, lineage):
        gaps.acknowledge_gaps(lineage, actor, work.out)


def delete(connection: Connection, seen: Lineage, actor: str, wait: Waiter = finish) -> None:
    with _acting(connection, seen, actor, "delete") as (work, lineage):
        job_id = remove(work, lineage, actor)
    if job_id:
        wait(connection, job_id)


def remove(work: UnitOfWork, lineage: Lineage, actor: str) -> int | None:
    """Remove a locked lineage, and let its device start again. Returns the job for its rows."""
    job_id = removal.remove_lineage(work.connection, lineage, actor)
    lineage.staged_batches = lineage.staged_rows = lineage.staged_bytes = 0
    for hold in Hold:
        holds.release_hold(lineage, hold, work.out)
    if lineage.chained:
        lineage.server_watermark = 0
        ask_for_snapshot(work, lineage)
    return job_id


def pause_many(
    connection: Connection, seen: Iterable[Lineage], actor: str, reason: str | None
) -> list[int]:
    """Pause those that no operator has paused yet, and return their ids."""

    def pause_one(work: UnitOfWork, lineage: Lineage) -> None:
        if Hold.OPERATOR not in lineage.holds:
            holds.set_hold(lineage, Hold.OPERATOR, _pause_note(actor, reason), work.out)

    running = (lineage for lineage in seen if Hold.OPERATOR not in lineage.holds)
    return _act_on_many(connection, running, actor, "lineage.pause_many", pause_one)


def resume_many(connection: Connection, seen: Iterable[Lineage], actor: str) -> list[int]:
    """Release the operator's hold of those that have one, and return their ids."""

    def resume_one(work: UnitOfWork, lineage: Lineage) -> None:
        holds.release_hold(lineage, Hold.OPERATOR, work.out)

    held = (lineage for lineage in seen if Hold.OPERATOR in lineage.holds)
    return _act_on_many(connection, held, actor, "lineage.resume_many", resume_one)


def snapshot_many(connection: Connection, seen: Iterable[Lineage], actor: str) -> list[int]:
    """Ask for a snapshot of those whose device can send one, and return their ids."""
    chained = (lineage for lineage in seen if lineage.chained)
    return _act_on_many(connection, chained, actor, "lineage.snapshot_many", ask_for_snapshot)


def reset_many(
    connection: Connection, seen: Iterable[Lineage], actor: str, *, resume: bool
) -> list[int]:
    def reset_one(work: UnitOfWork, lineage: Lineage) -> None:
        if lineage.materialization_last_error is not None:
            breaker.reset(lineage, actor, resume=resume, out=work.out)

    return _act_on_many(connection, seen, actor, "lineage.reset_many", reset_one)


def resync(connection: Connection, seen: Iterable[Lineage], actor: str) -> list[int]:
    """Tell each device its table's present state, whatever it was told before."""

    def tell(work: UnitOfWork, lineage: Lineage) -> None:
        holds.send_control(lineage, work.out)

    return _act_on_many(connection, seen, actor, "controls.resync", tell)


def _pause_note(actor: str, reason: str | None) -> str:
    return f"paused by {actor}: {reason}" if reason else f"paused by {actor}"


@contextmanager
def _acting(
    connection: Connection, seen: Lineage, actor: str, action: str, **detail: object
) -> Iterator[tuple[UnitOfWork, Lineage]]:
    with unit_of_work(connection, seen.source) as work:
        if not (locked := work.lock([seen.id])):
            raise NotFound(f"there is no lineage {seen.id}")
        yield work, locked[0]
        subject = f"{seen.device}/{seen.source_table}"
        record_action(connection, actor, f"lineage.{action}", seen.source, subject, detail)
        notify(connection, Signal.LINEAGES)


def _act_on_many(
    connection: Connection,
    seen: Iterable[Lineage],
    actor: str,
    action: str,
    act: Callable[[UnitOfWork, Lineage], None],
) -> list[int]:
    done = []
    for source, group in groupby(sorted(seen, key=attrgetter("source")), attrgetter("source")):
        ids = [lineage.id for lineage in group]
        for start in range(0, len(ids), _LINEAGES_AT_ONCE):
            with unit_of_work(connection, source) as work:
                locked = work.lock(ids[start : start + _LINEAGES_AT_ONCE])
                for lineage in locked:
                    act(work, lineage)
                changed = [lineage.id for lineage in locked]
                subject = f"{len(changed)} lineages"
                record_action(connection, actor, action, source, subject, {"lineages": changed})
                notify(connection, Signal.LINEAGES)
            done += changed
    return done
