"""Says how far devices are complete, and asks those that are behind for news."""

from datetime import datetime

import msgspec

from tidegate.completeness import store
from tidegate.completeness.models import Completeness
from tidegate.completeness.store import Selection
from tidegate.db.connections import Connection, transaction
from tidegate.fleet.rules import Labels
from tidegate.fleet.store import get_device
from tidegate.ingest.unit_of_work import unit_of_work
from tidegate.schemas.downlink import Downlink, Receipt
from tidegate.sources.store import Source
from tidegate.topics.mqtt import Down


def select(connection: Connection, source: Source, labels: Labels, device: str | None) -> Selection:
    """Raises `NotFound` for a device that the source does not have."""
    return Selection(source.id, labels, device and get_device(connection, source, device).name)


def completeness(
    connection: Connection, chosen: Selection, through: datetime | None
) -> Completeness:
    """Say whether the devices are complete through a time, which is now by default."""
    with transaction(connection) as now:
        through = through or now
        tally = store.tally(connection, chosen, through)
        laggards = store.laggards(connection, chosen, through) if tally.behind else []
    is_complete = bool(tally.complete_through and tally.complete_through >= through)
    return Completeness(
        **tally._asdict(), at=now, through=through, is_complete=is_complete, laggards=laggards
    )


def ask_devices(
    connection: Connection, source: Source, chosen: Selection, through: datetime
) -> None:
    """Have the connected devices that are behind send their changes, and a status, at once."""
    with unit_of_work(connection, source.name) as work:
        receipt = Receipt(
            format_version=1,
            max_payload_bytes=work.policy.in_flight_bytes,
            tables=[],
            time=work.out.clock_version // 1000 + 1,  # Rounded up: it takes longer to get there.
            wants_status=True,
        )
        names = store.devices_to_ask(connection, chosen, through) if through <= work.out.now else []
        payload = msgspec.json.encode(receipt)
        work.downlinks += [Downlink(source.name, name, Down.RECEIPT, payload) for name in names]
