"""Ingest: takes records of the ingress topic into Postgres, many to a transaction."""

import logging
from collections.abc import Sequence

from tidegate.db.connections import Connection, storable
from tidegate.db.faults import is_database_fault, retry_without_timeout
from tidegate.db.notifications import Signal, notify
from tidegate.errors import NotFound
from tidegate.holds.decide import decide_holds
from tidegate.ingest.admission import Admitter
from tidegate.ingest.counting import Verdicts, count_traffic, count_verdicts
from tidegate.ingest.cuts.planning import Torn
from tidegate.ingest.decoding import Decoded, Packed, Unreadable, expand_compact, origin_of, read
from tidegate.ingest.locking import lock_lineages, lock_partitions
from tidegate.ingest.materialize import mirror_or_stage
from tidegate.ingest.messages import MessageHandler
from tidegate.ingest.screening import (
    as_first_stored,
    blank_erased_rows,
    drop_removed,
    strip_erased,
    without_erased_rows,
)
from tidegate.ingest.unit_of_work import Outcome, UnitOfWork, unit_of_work
from tidegate.metrics.store import Metric
from tidegate.revocations import store as record
from tidegate.schemas.batch import Batch
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.rejections import Code, Refused
from tidegate.sources.store import get_source
from tidegate.topics.mqtt import is_name
from tidegate.wire.compact import MAX_BATCHES

log = logging.getLogger(__name__)


def ingest_messages(
    work: UnitOfWork, decoded: Sequence[Decoded], *, retried: bool = False, defer_cuts: bool = False
) -> Verdicts:
    """Take one source's messages through the steps of an ingest transaction.

    All of it commits together when the unit of work ends. `retried` is for a dead letter that an
    operator tries again, whose Kafka offset was committed long ago. `defer_cuts` leaves
    transactions of several batches to replay.
    """
    # 1. Lock the partitions, so that no other worker has these devices, and then the lineages.
    #    Records that Kafka has handed out before are dropped here, by their offsets.
    #    A compact message names its tables by reference, so it is expanded between the two.
    #    What an operator has removed or erased goes no further.
    unprocessed = lock_partitions(work, decoded, drop_processed=not retried)
    fences = record.fences(work.connection, work.source.name)
    received = drop_removed(expand_compact(work, unprocessed), fences)
    locked = lock_lineages(work, received)
    received = strip_erased(work, received, fences)

    admitter, handler, verdicts = Admitter(work, locked), MessageHandler(work, locked), Verdicts()
    segments = []
    for uplink, message in received:
        try:
            if not isinstance(message, Batch):
                handler.handle(uplink, message)
                verdicts.parsed.append(uplink)
            # 2. Deduplicate: drop the rows that the device has sent before.
            elif (fresh := admitter.deduplicate(uplink, message, retried=retried)) is None:
                handler.confirm(uplink, message)
                verdicts.duplicates.append(uplink)
            else:
                # 3. Admit the new rows: check the ceiling, find the schema, move the watermark.
                segment = admitter.admit(uplink, message, fresh)
                segments.append(as_first_stored(work, segment, uplink, fences, retried=retried))
                handler.confirm(uplink, message)
                verdicts.parsed.append(uplink)
        except Refused as refused:
            verdicts.refusals.append(handler.refuse(uplink, message, refused))

    # 4. Write what was admitted to the mirror, in whole cuts, and stage what cannot go there yet.
    wanted = without_erased_rows(work, locked.targets, segments)
    placement = mirror_or_stage(work, locked, wanted, defer_cuts=defer_cuts or retried)

    # 5. Decide holds. This is where a lineage is paused.
    decide_holds(work, placement, admitter.unapproved_reviews)

    # 6. Publish: receipts join the events and controls that the unit of work puts in the outbox.
    handler.publish(blank_erased_rows(work, verdicts.refusals))
    count_traffic(work, () if retried else unprocessed, locked.device_ids)
    return verdicts


def ingest(connection: Connection, uplinks: Sequence[Uplink]) -> list[Outcome]:
    """Make one source's records durable, in one transaction if possible.

    Each partition's records must be in order. If a record makes the transaction fail, it is halved
    until that record is alone. A fault of the database is raised, and makes no dead letter: call
    this again with the same records, and those that were committed are skipped.
    """
    return _commit_isolating_faults(connection, [(uplink, read(uplink)) for uplink in uplinks])


def _commit_isolating_faults(connection: Connection, received: Sequence[Decoded]) -> list[Outcome]:
    first = received[0][0]
    source = first.source
    try:
        return [_commit(connection, received)]
    except Exception as error:
        if is_database_fault(error):
            raise
        if not _source_exists(connection, source):
            log.warning("dropped %d records of no source", len(received), extra={"source": source})
            return []
        if (half := len(received) // 2) > 0:
            halves = (received[:half], received[half:])
            return [done for each in halves for done in _commit_isolating_faults(connection, each)]
        # Postgres refuses its values, or Tidegate's code fails on it. Make it a dead letter.
        log.exception("a message failed", extra={"source": source, "device": first.device})
        if received[0][1] == Packed() and (faults := _find_faulty_batches(connection, first)):
            return _commit_isolating_faults(connection, [(first, Packed(faults=faults))])
        detail = storable(f"{type(error).__name__}: {error}")
        return [_commit_as_dead_letter(connection, first, detail)]


def _commit(connection: Connection, received: Sequence[Decoded]) -> Outcome:
    def attempt(*, defer_cuts: bool = False) -> Outcome:
        with unit_of_work(connection, received[0][0].source, wait=False) as work:
            count_verdicts(work.metrics, ingest_messages(work, received, defer_cuts=defer_cuts))
            notify(connection, Signal.POSITIONS, work.source.name)
        return work.outcome

    try:
        return retry_without_timeout(connection, attempt)
    except Torn:
        return retry_without_timeout(connection, lambda: attempt(defer_cuts=True))


def _find_faulty_batches(connection: Connection, uplink: Uplink) -> dict[int, str]:
    """Try a compact message's batches one at a time, committing none, and say how each failed.

    One table's fault then does not keep out the other tables that share its messages.
    """
    faults = {}
    for place in range(MAX_BATCHES):
        try:
            with connection.transaction(force_rollback=True):
                outcome = _commit(connection, [(uplink, Packed(only=place))])
        except Exception as error:
            if is_database_fault(error):
                raise
            faults[place] = storable(f"{type(error).__name__}: {error}")
        else:
            if not outcome.metrics[Metric.MESSAGES_RECEIVED]:
                break
    return faults


def _commit_as_dead_letter(connection: Connection, uplink: Uplink, detail: str) -> Outcome:
    """Store the message as a dead letter, and tell a chained device if that is possible.

    A device that is not told resends at each gap, with no backoff.
    """
    try:
        told = Unreadable(Code.INTERNAL_ERROR, detail, origin_of(uplink))
        return _commit(connection, [(uplink, told)])
    except Exception as error:  # The fault may be in the lineage, which a receipt reads.
        if is_database_fault(error):
            raise
        return _commit(connection, [(uplink, Unreadable(Code.INTERNAL_ERROR, detail))])


def _source_exists(connection: Connection, source: str) -> bool:
    try:
        return is_name(source) and bool(get_source(connection, source))
    except NotFound:
        return False
