"""Tries a dead letter again, or deletes it."""

from tidegate.access.audit import record_action
from tidegate.db.connections import Connection
from tidegate.db.notifications import Signal, notify
from tidegate.dead_letters import store as dead_letters
from tidegate.dead_letters.models import DeadLetter
from tidegate.errors import Conflict
from tidegate.ingest.decoding import read
from tidegate.ingest.transaction import ingest_messages
from tidegate.ingest.unit_of_work import unit_of_work
from tidegate.schemas.ingress import Uplink


def retry_letter(connection: Connection, letter: DeadLetter, actor: str) -> bool:
    """Ingest the letter's message and remove the letter. Returns False if it was a duplicate.

    Raises `Conflict` if the message is refused again, and the letter then stays as it was.
    """
    partition, payload = dead_letters.read_payload(connection, letter)
    if payload is None or not letter.retryable:
        why = "the device resends it or it was erased" if payload is None else "it was too large"
        raise Conflict(f"the payload of dead letter {letter.id} is not kept, since {why}")
    uplink = Uplink(
        letter.source, letter.device, letter.channel, payload, letter.size, partition, 0, 0
    )
    received = [(uplink, read(uplink))]
    with unit_of_work(connection, letter.source) as work:
        verdicts = ingest_messages(work, received, retried=True)
        if verdicts.refusals:
            refusal = verdicts.refusals[0]
            raise Conflict(f"it is refused again: {refusal.code}: {refusal.detail}")
        dead_letters.remove(connection, letter)
        record_action(connection, actor, "dead_letter.retry", letter.source, str(letter.id))
        notify(connection, Signal.LINEAGES)
    return bool(verdicts.parsed)


def delete_letter(connection: Connection, letter: DeadLetter, actor: str) -> None:
    with connection.transaction():
        dead_letters.remove(connection, letter)
        record_action(connection, actor, "dead_letter.delete", letter.source, str(letter.id))
