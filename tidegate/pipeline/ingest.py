"""Takes records of the ingress topic into Postgres, many to a transaction."""

import logging
import time
from collections.abc import Sequence

from tidegate.errors import Conflict, NotFound
from tidegate.pipeline.messages import Ingestion, Received, Unreadable, origin_of, read
from tidegate.pipeline.unit_of_work import Outcome, unit_of_work
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.rejections import Code, Refused
from tidegate.store import dead_letters, positions
from tidegate.store.audit import record_action
from tidegate.store.database import Connection, is_transient, storable
from tidegate.store.dead_letters import DeadLetter
from tidegate.store.metrics import Metric
from tidegate.store.notifications import Signal, notify
from tidegate.store.sources import get_source
from tidegate.topics.mqtt import is_name

log = logging.getLogger(__name__)


def ingest(connection: Connection, uplinks: Sequence[Uplink]) -> list[Outcome]:
    """`uplinks` are one source's, with each partition's in order.

    When this returns, every one is durable. When it raises, call it again with the same records:
    those that were committed are passed over.
    """
    source = uplinks[0].source
    try:
        return [_commit(connection, [(uplink, read(uplink)) for uplink in uplinks])]
    except Exception as error:
        if is_transient(error):
            raise
        if not _exists(connection, source):
            log.warning("dropped %d records of no source", len(uplinks), extra={"source": source})
            return []
        if (half := len(uplinks) // 2) > 0:
            return ingest(connection, uplinks[:half]) + ingest(connection, uplinks[half:])
        # It is a fault of Tidegate's. Keep the message, and let the partition go on.
        log.exception("a message failed", extra={"source": source, "device": uplinks[0].device})
        return [_give_up(connection, uplinks[0], storable(f"{type(error).__name__}: {error}"))]


def retry_dead_letter(connection: Connection, letter: DeadLetter, actor: str) -> bool:
    """False if it turns out to be a duplicate. Unless it is refused again, the letter goes."""
    partition, payload = dead_letters.read_payload(connection, letter)
    if payload is None or not letter.retryable:
        why = "the device sends it again" if payload is None else "it was too large"
        raise Conflict(f"the payload of dead letter {letter.id} is not kept, since {why}")
    uplink = Uplink(
        letter.source, letter.device, letter.channel, payload, letter.size, partition, 0, 0
    )
    message = read(uplink)
    try:
        with unit_of_work(connection, letter.source) as work:
            positions.lock_partition(connection, work.source.id, partition)
            dead_letters.remove(connection, letter)
            record_action(connection, actor, "dead_letter.retry", letter.source, str(letter.id))
            notify(connection, Signal.LINEAGES)
            return Ingestion(work, [(uplink, message)]).retry()
    except Refused as refused:
        raise Conflict(f"it is refused again: {refused}") from None


def _commit(connection: Connection, received: Sequence[Received]) -> Outcome:
    uplinks = [uplink for uplink, _ in received]
    with unit_of_work(connection, uplinks[0].source) as work:
        fresh = positions.unprocessed(connection, work.source.id, uplinks)
        # What is left of a purged source is not for the next one of that name.
        fresh = [each for each in fresh if each.source_id in (None, work.source.id)]
        if len(fresh) < len(uplinks):
            kept = set(map(id, fresh))
            received = [pair for pair in received if id(pair[0]) in kept]
        if received:
            Ingestion(work, received).run()
            now = time.time()
            waits = [max(0.0, now - each.appended_at / 1000) for each in fresh]
            work.metrics[Metric.LATENCY_SECONDS] = sum(waits)
            work.metrics[Metric.LATENCY_SECONDS_MAX] = max(waits)
            notify(connection, Signal.POSITIONS, work.source.name)
    return work.outcome


def _give_up(connection: Connection, uplink: Uplink, detail: str) -> Outcome:
    """A chained device is told if it can be. Otherwise it resends at each gap, with no backoff."""
    try:
        told = Unreadable(Code.INTERNAL_ERROR, detail, origin_of(uplink))
        return _commit(connection, [(uplink, told)])
    except Exception as error:  # The fault may be in the lineage, which a receipt reads.
        if is_transient(error):
            raise
        return _commit(connection, [(uplink, Unreadable(Code.INTERNAL_ERROR, detail))])


def _exists(connection: Connection, source: str) -> bool:
    try:
        return is_name(source) and bool(get_source(connection, source))
    except NotFound:
        return False
