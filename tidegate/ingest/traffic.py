"""Counts the bytes that cross each device's link, as far as the cloud can see them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tidegate.db.faults import bookkeeping
from tidegate.fleet.store import record_traffic
from tidegate.ingest.decoding import Decoded
from tidegate.ingest.unit_of_work import UnitOfWork

# A PUBLISH at QoS 1 without its topic's names and its payload, and the PUBACK that answers it.
_FRAMING_BYTES = 2 + 2 + len("//") + 2 + 4


def count_traffic(
    work: UnitOfWork, received: Sequence[Decoded], device_ids: Mapping[str, int]
) -> None:
    """Count the messages that came, and the receipts that answer them."""
    messages = [(each.device, each.channel, each.size) for each, _ in received]
    messages += [(each.device, each.channel, len(each.payload)) for each in work.downlinks]
    sizes, framing = defaultdict[int, int](int), _FRAMING_BYTES + len(work.source.name)
    for device, channel, size in messages:
        if device in device_ids:
            sizes[device_ids[device]] += framing + len(device) + len(channel) + size
    with bookkeeping():
        record_traffic(work.connection, sizes)
