"""The connector's arithmetic, against models that recount."""

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tidegate.connectors.flow_control import FlowControl, InFlight, RecordMetadata
from tidegate.connectors.metrics import SourceStats
from tidegate.sources.leases import Position
from tidegate.sources.rules import Policy

steps = st.tuples(
    st.sampled_from(["add", "commit", "expire"]), st.integers(0, 2), st.integers(0, 9)
)


@given(st.lists(steps, max_size=60))
def test_bytes_in_flight_equal_a_recount_even_when_a_commit_overtakes_its_record(history):
    in_flight, left, ends, positions = InFlight(), [], [0, 0, 0], {}

    for step, partition, number in history:
        if step == "add":
            left.append(RecordMetadata(partition, ends[partition], 1, number))
            ends[partition] += 1
            in_flight.add(left[-1])
        elif step == "commit":
            position = max(Position(1, number), positions.get(partition, Position(0, 0)))
            positions = positions | {partition: position}
            in_flight.advance(positions)
        else:
            in_flight.skip({partition: number})
            left = [r for r in left if r.partition != partition or r.offset >= number]
        left = [r for r in left if r.offset >= positions.get(r.partition, (0, 0))[1]]

        assert (in_flight.records, in_flight.bytes) == (len(left), sum(r.size for r in left))


def test_a_position_from_before_offsets_began_again_releases_nothing():
    in_flight = InFlight()
    in_flight.advance({0: Position(appended_at=1000, next_offset=500)})

    in_flight.add(RecordMetadata(partition=0, offset=0, appended_at=2000, size=7))
    assert in_flight.bytes == 7

    in_flight.advance({0: Position(appended_at=2000, next_offset=1)})
    assert in_flight.bytes == 0


def test_the_bound_counts_what_kafka_has_yet_to_confirm_and_may_be_met_exactly():
    flow_control = FlowControl(Policy(in_flight_bytes=100), max_payload_bytes=1024)
    flow_control.in_flight.add(RecordMetadata(0, 0, 0, 30))
    flow_control.spend(30, now=0)

    assert flow_control.has_room(40) and not flow_control.has_room(41)


def test_the_setting_limits_a_policy_that_was_made_under_a_higher_one():
    assert FlowControl(Policy(in_flight_bytes=5000), max_payload_bytes=1024).limit == 1024


def test_empty_payloads_are_bounded_too():
    flow_control = FlowControl(Policy(), max_payload_bytes=1024)
    for offset in range(50_000):
        assert flow_control.has_room(0)
        flow_control.in_flight.add(RecordMetadata(0, offset, 0, 0))

    assert flow_control.filling and not flow_control.has_room(0)


def send_times(rate, delays):
    flow_control, now, times = FlowControl(Policy(messages_per_second=rate), 1024), 1000.0, []
    for delay in delays:
        now = max(now, flow_control.due_at) + delay
        flow_control.spend(0, now)
        times.append(now)
    return times


@given(st.floats(0.01, 1000), st.lists(st.sampled_from([0, 0.001, 0.3, 60]), max_size=40))
def test_no_stretch_of_time_has_more_than_the_rate_and_a_tenth_of_a_seconds_credit(rate, delays):
    times = send_times(rate, delays)

    for first in range(len(times)):
        for last in range(first, len(times)):
            assert last - first <= (times[last] - times[first] + 0.1) * rate + 1e-6


def test_late_timers_do_not_lower_the_rate():
    times = send_times(100, [0.005] * 1000)

    assert times[-1] - times[0] == approx(10, rel=0.02)


def test_a_halt_across_reports_is_counted_once():
    stats = SourceStats()
    stats.halted_at = 10
    first = stats.close_period(13, in_flight_bytes=500)
    stats.end_halt(14)
    second, third = stats.close_period(20, 0), stats.close_period(30, 0)

    assert [period.halted_seconds for period in (first, second, third)] == [3, 1, 0]
    assert [period.peak_in_flight_bytes for period in (first, second, third)] == [500, 500, 0]
