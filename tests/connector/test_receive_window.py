"""The size of the receive window, and when a quorum queue's devices are disconnected."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidegate.connectors.flow_control import MAX_WINDOW, ReceiveWindow
from tidegate.connectors.rabbitmq.overflow import FullQuorumQueues
from tidegate.sources.rules import Policy
from tidegate.sources.store import Depth


def flow(window, sizes):
    """Deliver to a connector that keeps up, and return the windows that it goes through."""
    windows = [window.size]
    for size in sizes:
        window.deliver(size)
        window.sample(size)
        window.acknowledge()
        if window.size != windows[-1]:
            windows.append(window.size)
    return windows


@pytest.mark.parametrize(
    ("cap", "size", "windows"),
    [
        (50_000_000, 0, [1, 256]),
        (50_000_000, 10_000, [1, 256]),
        (50_000_000, 1_000_000, [1, 5]),
        (50_000_000, 10_000_000, [1]),
        (50_000_000_000, 1_000_000, [1, 5]),
        (500_000, 50_000, [1]),
        (1, 1, [1]),
    ],
)
def test_messages_of_one_size_change_the_window_at_most_once(cap, size, windows):
    assert flow(ReceiveWindow(cap), [size] * 1000) == windows


def test_the_window_follows_the_size_down_and_up_again():
    sizes = [100] + [1_000_000] * 256 + [100] * 256

    assert flow(ReceiveWindow(50_000_000), sizes) == [1, 256, 5, 256]


def test_a_rare_large_message_does_not_slow_the_small_ones():
    assert flow(ReceiveWindow(50_000_000), ([100] * 999 + [2_000_000]) * 5) == [1, 256]


def test_under_a_small_cap_the_window_is_large_only_while_the_source_is_busy():
    window = ReceiveWindow(500_000)

    def after_a_period(messages):
        flow(window, [20] * messages)
        for _ in range(30):
            window.tick()
        return window.size

    assert [after_a_period(n) for n in (5, 255, 255, 256, 1000, 255)] == [2, 2, 2, 256, 256, 2]


sizes = st.sampled_from([0, 100, 50_000, 1_000_000, 9_000_000, 60_000_000])


@given(st.integers(1, 10**9), st.lists(sizes, max_size=20), st.lists(sizes, max_size=MAX_WINDOW))
def test_whatever_is_sent_ahead_past_the_limit_asks_for_a_smaller_window(cap, before, ahead):
    window = ReceiveWindow(cap)
    connected_with = flow(window, before)[-1]

    for count, size in enumerate(ahead[:connected_with], 1):
        window.deliver(size)
        assert window.bytes == sum(ahead[:count])
        if count > 1 and window.bytes > min(cap / 5, 10_000_000):
            assert window.size < connected_with
            assert window.size == 1 or window.size * max(ahead[:count]) <= window.limit


def test_devices_are_disconnected_when_a_quorum_queue_fills_stays_full_and_has_room_again():
    source = SimpleNamespace(id=1, policy=Policy(incoming_queue_bytes=1000))
    queues = FullQuorumQueues()
    seen = [(0, 800, 1), (1, 801, 1), (2, 1001, 1), (31, 900, 1), (32, 800, 1), (99, 10, 1)]
    seen += [(100, 0, 5)]

    due = [now for now, *depth in seen if queues.observe(source, Depth(1, *depth), now)]

    assert due == [1, 31, 32, 100]
