"""The rules for a link's rate and budget, on simulated links and clocks."""

import math
import random

import pytest

from tidegate.device.link.meter import Meter
from tidegate.device.link.pacing import Pacer
from tidegate.device.queue.changes import BATCH_BYTES

DAY, JANUARY = 86_400, 1_798_761_600
BUDGET = 32_000_000


def deliver(pacer, rate, round_trip, seconds, start=0.0):
    """Keep one connection busy until it is cut. Returns the bytes that were acknowledged."""
    now, link_free_at, acks, delivered, number = start, start, [], 0, 0
    pacer.note_connection(round_trip)
    while (
        now := max(now, min(pacer.opens_at, acks[0][0] if acks else math.inf))
    ) < start + seconds:
        if acks and acks[0][0] <= now:
            _, id, size = acks.pop(0)
            pacer.note_acknowledged(id, now)
            delivered += size
        else:
            size, number = pacer.batch_bytes, number + 1
            pacer.note_sent(number, size, now)
            link_free_at = max(link_free_at, now) + size / rate
            acks.append((link_free_at + round_trip, number, size))
    pacer.note_loss(start + seconds)
    return delivered


@pytest.mark.parametrize("seed", range(40))
def test_most_of_any_link_is_used_though_it_is_cut_and_its_rate_changes(seed):
    chance, pacer = random.Random(seed), Pacer()
    for phase in range(3):
        rate, round_trip = 10 ** chance.uniform(3, 6), chance.uniform(0.01, 1.2)
        spans = [deliver(pacer, rate, round_trip, 30, 300 * phase + 30 * n) for n in range(10)]
        assert sum(spans[-3:]) > 0.75 * rate * 90
        assert pacer.batch_bytes < max(3 * rate, 1001) or pacer.batch_bytes == BATCH_BYTES


def test_the_highest_rate_is_kept_on_a_fast_link():
    assert 0.9 < deliver(Pacer(max_rate=2000), 1e7, 0.01, 600) / (2000 * 600) < 1.01


@pytest.mark.parametrize("seed", range(20))
def test_a_month_stays_within_its_budget_through_restarts_and_clock_jumps(seed):
    chance, meter, offset, days = random.Random(seed), Meter(), 0, [0] * 31
    for hour in range(31 * 24):
        if chance.random() < 0.02:  # The clock is lost, set back, or put right.
            offset = chance.choice([-JANUARY, -chance.uniform(0, 9 * DAY), 0])
        wall = JANUARY + hour * 3600 + offset
        meter.advance(3600, wall, BUDGET)
        if chance.random() < 0.1:
            meter = Meter(**vars(meter))
            meter.restart(wall, BUDGET)
        while not meter.is_spent:
            meter.count(1000)
            days[hour // 24] += 1000
            meter.advance(0, wall, BUDGET)
    assert 0.95 * BUDGET < sum(days) <= BUDGET + 1000
    assert max(days) < 2.1 * BUDGET / 32 and min(days) > 0.8 * BUDGET / 32


def test_a_clock_that_leaps_ahead_gains_at_most_a_day_s_share():
    meter = Meter()
    meter.advance(0, JANUARY, BUDGET)
    meter.count(20 * BUDGET // 32)
    meter.advance(1, JANUARY + 400 * DAY, BUDGET)
    meter.restart(JANUARY + 800 * DAY, BUDGET)
    assert meter.room(BUDGET) == pytest.approx(-18 * BUDGET / 32, abs=20)


def test_a_clock_that_was_ahead_costs_neither_later_credit_nor_the_month_s_count():
    meter = Meter()
    meter.advance(0, JANUARY + 20 * DAY, BUDGET)
    meter.count(BUDGET // 32)
    meter.advance(0, JANUARY + 40 * DAY, BUDGET)
    meter.advance(0, JANUARY + 20 * DAY, BUDGET)
    meter.restart(JANUARY + 21 * DAY, BUDGET)
    assert (meter.room(BUDGET), meter.bytes) == (BUDGET / 32, BUDGET // 32)
