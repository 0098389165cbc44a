"""The worker's inbox keeps order, commits only what is durable, and shares fairly."""

import itertools
from collections import Counter, defaultdict
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from tidegate.agents.runtime.backoff import RETRY_SECONDS, SourceBackoff
from tidegate.agents.runtime.inbox import MAX_BYTES, TURN_BYTES, Inbox
from tidegate.db.locks import Fenced
from tidegate.schemas.ingress import Uplink

HALF_A_TURN = bytes(TURN_BYTES // 2)


def record(source, partition, offset):
    return Uplink(source, "d", "", HALF_A_TURN, len(HALF_A_TURN), partition, offset, 0)


@given(
    st.lists(
        st.tuples(st.sampled_from(["add", "add", "take", "done", "fail"]), st.integers(0, 5)),
        max_size=60,
    )
)
def test_records_become_durable_in_order_and_no_offset_runs_ahead(steps):
    inbox, turns, ends, pending = Inbox(), [], Counter(), defaultdict(list)
    for step, n in steps:
        if step == "add":
            inbox.add(added := record(f"s{n % 3}", n % 2, ends[n % 2]))
            ends[n % 2] += 1
            pending[added.source, added.partition].append(added.offset)
        elif step == "take" and (turn := inbox.take()):
            turns.append(turn)
        elif step == "fail" and turns:
            inbox.give_back(turns.pop(n % len(turns)))
        elif step == "done" and turns:
            inbox.done(turn := turns.pop(n % len(turns)))
            for each in turn.uplinks:
                assert pending[each.source, each.partition].pop(0) == each.offset
        assert inbox.durable_offsets() == {
            p: min([end, *(o for (_, q), offsets in pending.items() if q == p for o in offsets)])
            for p, end in ends.items()
        }


def test_a_quiet_source_goes_before_a_busy_ones_second_turn():
    inbox = Inbox()
    for offset in range(10):
        inbox.add(record("busy", offset % 2, offset // 2))
    inbox.add(record("quiet", 0, 5))
    assert [inbox.take().source for _ in range(3)] == ["busy", "quiet", "busy"]


def test_a_turn_from_before_a_rebalance_lets_go_of_nothing_fetched_since():
    inbox = Inbox()
    inbox.add(record("s", 0, 7))
    turn = inbox.take()
    inbox.clear()
    inbox.add(record("s", 0, 3))
    assert inbox.take() is None
    inbox.done(turn)
    assert inbox.durable_offsets() == {0: 3}


def test_a_small_record_that_a_second_lane_declines_keeps_its_place():
    inbox = Inbox()
    for offset in range(10):
        inbox.add(record("s", 0, offset))
    inbox.add(Uplink("s", "d", "", b"ack", 3, 1, 0, 0))
    turn = inbox.take()
    assert inbox.take() is None
    inbox.done(turn)
    assert inbox.take().uplinks[0].payload == b"ack"


def test_a_source_takes_longer_turns_only_while_it_is_alone():
    inbox = Inbox()
    for offset in range(20):
        inbox.add(record("busy", 0, offset))
    inbox.done(alone := inbox.take())
    inbox.add(record("quiet", 0, 20))
    assert (len(alone.uplinks), len(inbox.take().uplinks)) == (6, 2)


def test_failing_sources_rest_and_then_share_one_lane():
    inbox, now = Inbox(), [0]
    inbox.backoff = SourceBackoff("ingest", lambda: now[0])
    for offset in range(16):
        inbox.add(record(f"failing{offset % 2}", offset % 4, offset))
    for _ in range(2):
        inbox.give_back(inbox.take(), RuntimeError("no"))
    assert (inbox.take(), inbox.backoff.problems) == (None, {"failing0": "no", "failing1": "no"})
    now[0] += RETRY_SECONDS
    retry = inbox.take()
    assert inbox.take() is None
    inbox.add(record("well", 0, 16))
    assert inbox.take().source == "well"
    inbox.done(retry)
    assert inbox.backoff.problems == {"failing1": "no"}


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=30), st.integers())
def test_failing_sources_make_room_and_every_record_still_comes_once_in_order(sent, seed):
    big, topic, at, done = bytes(MAX_BYTES // 4), [[], []], [0, 0], []
    for source, partition in sent:
        offset = len(topic[partition])
        topic[partition].append(Uplink(f"s{source}", "d", "", big, 0, partition, offset, 0))
    inbox = Inbox()
    inbox.backoff = SourceBackoff("ingest", itertools.count().__next__)

    def run(failing):
        for _ in range(20 * len(sent)):
            for partition, offset in inbox.take_rewinds().items():
                at[partition] = offset
            for _ in range(random.randrange(4)):
                if not inbox.full and at[p := random.randrange(2)] < len(topic[p]):
                    inbox.add(topic[p][at[p]])
                    at[p] += 1
            if (turn := inbox.take()) and turn.source in failing:
                inbox.give_back(turn, Fenced())
            elif turn:
                inbox.done(turn)
                done.extend((each.source, each.partition, each.offset) for each in turn.uplinks)
            for p, offset in inbox.durable_offsets().items():
                assert {(each.source, p, each.offset) for each in topic[p][:offset]} <= set(done)

    everything = sorted((r.source, r.partition, r.offset) for records in topic for r in records)
    random = Random(seed)
    run({"s0"})
    assert sorted(done) == [each for each in everything if each[0] != "s0"]
    run(set())
    assert sorted(done, key=lambda each: each[:2]) == everything
