"""No rule compares two machines' clocks."""

import re
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tidegate.connectors.flow_control import InFlight, RecordMetadata
from tidegate.db import clock
from tidegate.ingest.store.positions import PartitionPosition
from tidegate.schemas.ingress import read_uplink
from tidegate.sources.leases import Position

ROOT = Path(__file__).parents[2]
OWN_CLOCK = re.compile(r"time\.time(_ns)?\(|datetime\.(utc)?now\(|\.today\(|set_to_current_time")
# They run on no server, measure the skew itself, or compare the clock only with itself.
EXEMPT = (
    *("tidegate/device/", "tidegate/local/", "tidegate/testing/", "tidegate/ui/"),
    *("tidegate/doctor/", "tidegate/db/clock.py", "topics/oauth.py"),
)


def test_no_role_reads_its_own_machines_time_of_day():
    readers = {
        str(path.resolve().relative_to(ROOT.resolve()))
        for folder in ("agents", "connectors", "schemas", "tidegate", "topics")
        for path in (ROOT / folder).rglob("*.py")
        if OWN_CLOCK.search(path.read_text())
    }
    assert "tidegate/db/clock.py" in readers
    assert [name for name in readers if not name.startswith(EXEMPT)] == []


def test_the_clock_follows_postgres_and_not_the_machine(monkeypatch):
    monkeypatch.setattr(clock, "_offset", 0)
    monkeypatch.setattr(time, "monotonic", lambda: 100)
    clock.note(reading := datetime(2020, 1, 1, tzinfo=UTC))
    monkeypatch.setattr(time, "monotonic", lambda: 107)
    assert clock.now() == reading + timedelta(seconds=7)


def test_a_new_leader_whose_clock_is_behind_makes_no_record_new_again():
    old, new = (read_uplink(b"s/d", b"", [], 0, *place) for place in ((0, 9000), (1, 1000)))
    position = PartitionPosition(0, 0, 0)
    assert [position.advance(each) for each in (old, new, old, new)] == [True, True, False, False]


def test_such_a_leaders_records_are_in_flight_until_they_are_committed():
    in_flight = InFlight()
    in_flight.advance({0: Position(appended_at=9000, next_offset=1)})
    in_flight.add(RecordMetadata(partition=0, offset=1, appended_at=1000, size=7))
    assert in_flight.bytes == 7
    in_flight.advance({0: Position(appended_at=9000, next_offset=2)})
    assert in_flight.bytes == 0
