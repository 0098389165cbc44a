"""After any history, the documented join gives exactly what a shop's own ledger has.

The agent and the cloud's transactions are the real ones. `TIDEGATE_TEST_SEEDS` runs more histories.
"""

import os
import random
from collections import Counter
from contextlib import closing

import pytest

from tests.device.shop import JOIN, SCHEMAS, Shop
from tests.device.test_ledger import gaps, is_admitted
from tests.pipeline.postgres_cloud import PostgresRig, new_source
from tidegate.db.connections import connect


# In 52, a later backup follows an earlier one.
@pytest.mark.parametrize(
    "seed", sorted({*range(int(os.environ.get("TIDEGATE_TEST_SEEDS", 6))), 52})
)
def test_the_record_is_the_ledger(dsn, tmp_path, seed):
    pace = random.Random(-seed)
    lags = (lambda: pace.random() < 0.8) if seed % 2 else None
    with connect(dsn, "test") as db, closing(PostgresRig(tmp_path, db, lags=lags)) as rig:
        new_source(db, history="all" if seed % 3 == 2 else "deleted")
        shop = Shop(rig, random.Random(seed))
        shop.live(30)
        lineages = rig.cloud.lineages
        assert [(e.materialization_last_error, e.staged_rows) for e in lineages.values()] == [
            (None, 0)
        ] * len(SCHEMAS)
        for table, count in shop.ledger.counts().items():
            rows = f"SELECT count(*), count(DISTINCT _row) FROM shop.{table}__all"
            assert rig.query(rows) == [(count, count)], (table, shop.done)
            now = len(shop.ledger.till.rows[table])
            assert rig.query(f"{rows} WHERE _ended_by IS NULL") == [(now, now)]
            mirrored = count if lineages[table].keep_history else now
            assert rig.query(f"SELECT count(*) FROM shop.{table}") == [(mirrored,)]
        is_exact = Counter(rig.query(JOIN.format(source="shop"))) == shop.ledger.joined()
        assert is_exact or any(map(is_admitted, gaps(rig.cloud))), shop.done
