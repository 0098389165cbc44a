"""Takes each rotation through its steps. Any of them can be repeated after a crash.

1. `request`: an operator or the policy wants a new password.
2. Ask the device. It makes one, stores it beside its present one, and answers with the hash.
3. Take that answer, and put the hash in the record that outlasts a restore.
4. Apply it at the broker. The old password ends and the new one works, at the same instant.
"""

from tidegate.access.audit import record_action
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.db.connections import Connection
from tidegate.fleet import requests
from tidegate.fleet import store as devices
from tidegate.fleet.access_changes import announce
from tidegate.fleet.store import Account, Device
from tidegate.rotation import store as rotations
from tidegate.rotation.rules import POLICY_ACTOR, read_offer
from tidegate.rotation.store import Due
from tidegate.sources.store import all_sources, lock_source
from tidegate.wire.requests import ROTATE

_STEPS_A_ROUND = 50
_OLD_A_ROUND = 500


def request(connection: Connection, device: Device, actor: str) -> None:
    """Begin a rotation. Call it under the source's lock."""
    rotations.begin(connection, device.id, actor)
    record_action(connection, actor, "device.rotate_request", device.source, device.name)
    announce(connection, device.source, device.name, "rotation_requested")


def request_old(connection: Connection) -> None:
    """Begin the rotation of passwords that are older than their source's policy allows."""
    for source in all_sources(connection):
        if source.policy.rotate_after_days and rotations.too_old(connection, source, 1):
            with connection.transaction():
                lock_source(connection, source.name)
                ids = rotations.too_old(connection, source, _OLD_A_ROUND)
                for device in devices.find_by_ids(connection, ids):
                    request(connection, device, POLICY_ACTOR)


def advance(connection: Connection, broker: RabbitMQ) -> bool:
    """Take the steps that are due, each in a transaction, and return whether there were any."""
    found = rotations.due(connection, _STEPS_A_ROUND)
    for each in found:
        with connection.transaction():
            lock_source(connection, each.source)  # The device may have been revoked meanwhile.
            for due in rotations.due(connection, 1, each.device_id):
                match due.step:
                    case "ask":
                        _ask(connection, due)
                    case "take":
                        _take_answer(connection, due)
                    case "apply":
                        _apply(connection, broker, due)
    return bool(found)


def _ask(connection: Connection, due: Due) -> None:
    requests.send(connection, due.source, due.device, requests.encode(ROTATE, due.id))
    rotations.note_asked(connection, due.device_id)


def _take_answer(connection: Connection, due: Due) -> None:
    if (payload := requests.take_reply(connection, due.device_id, due.id)) is None:
        return
    offer = read_offer(payload, due.password_hash)
    rotations.note_offer(connection, due.device_id, offer)
    if offer.password_hash:
        actor = f"device:{due.device}"
        record_action(connection, actor, "device.rotate_offer", due.source, due.device)


def _apply(connection: Connection, broker: RabbitMQ, due: Due) -> None:
    assert due.next_hash
    broker.put_account(Account(due.source, due.device, due.username, due.next_hash))
    broker.disconnect_user(due.username, "the password has changed")
    rotations.finish(connection, due.device_id)
    detail = {"by_device": True}
    record_action(connection, due.requested_by, "device.rotate", due.source, due.device, detail)
    announce(connection, due.source, due.device, "rotated")
