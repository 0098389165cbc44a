"""The rule that tells clones from restarts, on random streams of statuses."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from tidegate.holds.rules.identity import Identity, apply_status
from tidegate.lineages.rules.state import Decisions, Hold, Lineage
from tidegate.schemas.uplink import Status, TableStatus
from tidegate.sources.rules import Policy

START = datetime(2026, 1, 1, tzinfo=UTC)
SEEDS = range(60)


class Cloud:
    def __init__(self):
        self.identity = Identity()
        names = {"source": "s", "device": "d", "source_table": "t"}
        self.lineage = Lineage(id=1, source_id=1, device_id=1, chained=True, **names)

    def hear(self, at, instance, uptime):
        """Returns whether the lineage is then held."""
        status = Status(1, "status", instance_id=instance, uptime_ms=round(uptime * 1000))
        out = Decisions(START + timedelta(seconds=at))
        apply_status(self.identity, status, [self.lineage], Policy(), out)
        return Hold.IDENTITY in self.lineage.holds


def held_cloud():
    cloud = Cloud()
    assert [cloud.hear(at, "ab"[at % 2], at + 1) for at in range(5)] == [False] * 4 + [True]
    return cloud


def one_agent_at_a_time(rng):
    """Statuses of a device that restarts, crashes in a loop, reconnects and is downgraded."""
    sent = []
    for life in range(rng.randint(1, 40)):
        instance, uptime = rng.choices([f"life-{life}", None], [9, 1])[0], 0
        for _ in range(rng.choice([1, 1, 2, 20])):
            uptime += rng.choice([0.01, 1, 60])
            sent.append((instance, uptime))
    return sent


@pytest.mark.parametrize("seed", SEEDS)
def test_one_agent_is_never_held_whatever_is_lost_repeated_or_once_overtaken(seed):
    rng = random.Random(seed)
    sent = [each for each in one_agent_at_a_time(rng) if rng.random() < 0.8] or [("only", 1)]
    sent.insert(min(len(sent), (late := rng.randrange(len(sent))) + 3), sent.pop(late))
    cloud, now = Cloud(), 0
    for number in range(len(sent)):
        # The broker delivers again all that the connector has not acknowledged.
        for status in sent[max(0, number - rng.choice([0, 0, 0, 3, 10])) : number + 1]:
            now += rng.choice([-5, 0, 0.1, 1, 200])
            assert not cloud.hear(now, *status)


@pytest.mark.parametrize("seed", SEEDS)
def test_two_agents_are_held_from_the_second_return_until_one_is_alone_for_two_minutes(seed):
    rng, cloud, now = random.Random(seed), Cloud(), 0.0
    twin_crashes = rng.random() < 0.3
    for turn in range(rng.randint(5, 30)):
        instance = "ab"[turn % 2] + (str(turn) if twin_crashes and turn % 2 else "")
        turn_ends = now + rng.uniform(1, 60)
        while now < turn_ends:
            now += min(5, turn_ends - now + 0.01)
            assert cloud.hear(now, instance, now) == (turn >= 4)
    now += 1
    cloud.hear(now, "b", now)
    alone_since = now = now + 1
    while cloud.hear(now, "a", now):
        now += 5
    assert round(now - alone_since) == 120
    assert cloud.lineage.snapshot_requested


def test_an_outage_does_not_count_as_being_alone():
    cloud = held_cloud()
    assert cloud.hear(3600, "a", 3601)
    assert cloud.hear(7200, "a", 3602), "nor does a delay in the pipeline"


@pytest.mark.parametrize("instance", [str, lambda _: None], ids=["crash loop", "older agent"])
def test_the_hold_lifts_for_a_survivor_that_has_no_lasting_id(instance):
    cloud = held_cloud()
    held = [cloud.hear(at, instance(at), 1) for at in range(14, 140, 10)]
    assert held == [True] * 11 + [False] * 2


@pytest.mark.parametrize(("written_at", "is_mixed"), [(5, False), (11, True)])
def test_one_visit_of_a_clone_distrusts_only_rows_that_came_since(written_at, is_mixed):
    cloud = Cloud()
    cloud.lineage.keep_history = True
    cloud.lineage.last_batch_at = START + timedelta(seconds=written_at)
    assert not any(cloud.hear(at, name, at) for at, name in ((1, "a"), (10, "b"), (12, "a")))
    assert cloud.lineage.snapshot_requested == is_mixed
    assert [gap.cause for gap in cloud.lineage.open_gaps] == ["duplicate_identity"] * is_mixed


def hear_unnamed(cloud, at, epoch, *, is_stale):
    """Like `Cloud.hear`, for an agent of the first release."""
    tables = [TableStatus(source_table="t", journal_epoch=epoch, published_commit_seq=1)]
    out = Decisions(START + timedelta(seconds=at))
    status = Status(1, "status", tables=tables)
    apply_status(cloud.identity, status, [cloud.lineage], Policy(), out, tables * is_stale)
    return Hold.IDENTITY in cloud.lineage.holds


@pytest.mark.parametrize("twin", [None, "upgraded"])
def test_older_agents_that_outrank_each_other_are_held_until_one_is_alone(twin):
    cloud = Cloud()
    assert [hear_unnamed(cloud, n, f"e{n}", is_stale=True) for n in range(3)] == [0, 0, 1]
    for at in range(60, 1000, 60):
        assert cloud.hear(at, twin, at) if twin else hear_unnamed(cloud, at, "e3", is_stale=False)
        assert hear_unnamed(cloud, at + 30, "e2", is_stale=True)
    assert [hear_unnamed(cloud, at, "e2", is_stale=True) for at in (1050, 1110)] == [True, False]


def test_an_older_agent_that_is_restored_again_and_again_is_not_held():
    cloud = Cloud()
    for boot in range(10):  # From one image each time.
        assert not hear_unnamed(cloud, 10 * boot, "image", is_stale=True)
        assert not hear_unnamed(cloud, 10 * boot + 5, f"e{boot}", is_stale=False)
    for hour in range(1, 10):  # From another backup each time.
        for minute in range(4):
            assert not hear_unnamed(cloud, 3600 * hour + 60 * minute, f"n{hour}", is_stale=False)
        assert not hear_unnamed(cloud, 3600 * hour + 300, f"backup{hour}", is_stale=True)
