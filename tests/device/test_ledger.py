"""After any history, the record joins to exactly what a shop's own ledger has.

The cloud here is the one in memory. `tests/pipeline/test_ledger.py` runs the same on Postgres.
`TIDEGATE_TEST_SEEDS=2000` runs that many histories.
"""

import os
import random
from collections import Counter

import pytest

from tests.device.shop import SCHEMAS, Shop
from tidegate.device.capture.forks import TIMELINES_UNKNOWN

SEEDS = range(int(os.environ.get("TIDEGATE_TEST_SEEDS", 40)))


def overlap(one, other):
    return any(a < d and c < b for a, b in one.life.stretches for c, d in other.life.stretches)


def joined(cloud):
    customers, orders, lines = map(cloud.record, SCHEMAS)
    return Counter(
        (c.values["name"], o.values["id"], o.values["total"], n.values["n"], n.values["item"])
        for o in orders
        for n in lines
        if n.values["order_id"] == o.values["id"] and overlap(n, o)
        for c in customers
        if c.values["id"] == o.values["customer_id"] and overlap(c, o)
    )


def gaps(cloud):
    """Leave out what a table with `keep_history` or `every_change` has after any restore."""
    lineages = cloud.lineages.values()
    return [gap for e in lineages for gap in e.gaps if is_admitted(gap) or not e.can_have_gaps]


def is_admitted(gap):
    """Whether it says that the rows of a restored state file may be wrong in the join."""
    return gap.detail == TIMELINES_UNKNOWN or gap.id.startswith("set-back")


def is_exact(shop):
    cloud = shop.rig.cloud
    counts = {table: len(cloud.record(table)) for table in SCHEMAS}
    return (counts, joined(cloud)) == (shop.ledger.counts(), shop.ledger.joined())


# In the added ones, a restored or new state file holds rows that are older than the cloud's.
@pytest.mark.parametrize("seed", sorted({*SEEDS, 144, 150, 153, 305, 339, 1160, 1286, 1408, 1883}))
def test_the_record_is_the_ledger(rig, seed):
    shop = Shop(rig, random.Random(seed))
    shop.live(30)
    assert {t: len(rig.cloud.record(t)) for t in SCHEMAS} == shop.ledger.counts(), shop.done
    assert all(map(is_admitted, found := gaps(rig.cloud)))
    assert found or joined(rig.cloud) == shop.ledger.joined(), shop.done


# In 13 and 17, a new or restored state file holds unsent rows of an earlier timeline.
@pytest.mark.parametrize("seed", sorted({*SEEDS[: len(SEEDS) // 4], 13, 17}))
def test_with_a_short_journal_it_is_the_ledger_or_has_a_gap(rig, seed):
    shop = Shop(rig, random.Random(seed), journal_rows=20)
    shop.live(60)
    assert is_exact(shop) or gaps(rig.cloud), shop.done
