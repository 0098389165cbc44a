"""Sends again the pauses and resumes that devices have not acknowledged."""

import msgspec

from tidegate.db.connections import Connection, transaction
from tidegate.holds import store as controls
from tidegate.holds.store import SentControl
from tidegate.outbox import store as outbox
from tidegate.schemas.downlink import Control, Downlink
from tidegate.topics.mqtt import Down


def resend_overdue(connection: Connection) -> int:
    """Put the overdue controls in the outbox as downlinks, and return how many there were."""
    with transaction(connection):
        overdue = controls.take_overdue(connection)
        outbox.post(connection, downlinks=[_downlink(control) for control in overdue])
    return len(overdue)


def _downlink(control: SentControl) -> Downlink:
    payload = msgspec.json.encode(msgspec.convert(control, Control, from_attributes=True))
    return Downlink(control.source, control.device, Down.CONTROL, payload)
