"""Random SQL on `every_change` tables, against a twin's account of the changes.

A seed replays its history. `TIDEGATE_TEST_SEEDS=2000` runs that many.
"""

import os
import random

import pytest

from tests.device.application import statements
from tests.device.changing import Twin, by_key
from tests.device.test_random_histories import SHAPES, TABLES, History
from tidegate.device.settings.selection import Rules, TableRule

SEEDS = range(int(os.environ.get("TIDEGATE_TEST_SEEDS", 12)))


class Changes(History):
    def __init__(self, rig, rng):
        super().__init__(rig, rng)
        self.account = Twin()

    def sql(self, script):
        for statement in statements(script):
            assert self.rig.app.attempt(statement) == self.account.attempt(statement), statement

    def transact(self):
        self.sql("BEGIN; SELECT * FROM sqlite_master")
        for action in self.rng.choices([self.write, self.step], [2, 1], k=4):
            action()
        self.sql(self.rng.choice(["COMMIT", "ROLLBACK"]))

    def alter(self):
        """Migrate a table with changes unread, and write on once the agent has seen it."""
        table = self.rng.choice(TABLES)
        change = self.rng.choice(["ADD c DEFAULT 1", "DROP c", "RENAME c TO d", "DROP d"])
        self.sql(f"ALTER TABLE {table} {change}")
        self.rig.start()
        self.rig.step()

    def ask_for_snapshot(self):
        if lineage := self.rig.cloud.lineages.get(self.rng.choice(TABLES)):
            lineage.snapshot_requested = True


@pytest.mark.parametrize(("seed", "journal_mode"), [(n, ["wal", "delete"][n % 2]) for n in SEEDS])
def test_each_change_arrives_once_and_in_order_whatever_the_link_does(rig, seed):
    rng = random.Random(seed)
    history = Changes(rig, rng)
    weights = {
        history.write: 40,
        history.step: 30,
        history.transact: 5,
        history.kill_or_start: 5,
        history.control: 5,
        history.deliver_late: 4,
        history.reconnect: 3,
    }
    # After a migration, or in a snapshot, an eviction is only found by a scan.
    evicts = seed % 3 == 0
    if not evicts:
        weights |= {history.alter: 4, history.ask_for_snapshot: 3}
    shapes = [s for s in SHAPES if evicts or not ("UNIQUE" in s or "NOCASE" in s)]
    for table in TABLES:
        history.sql(f"CREATE TABLE {table}{rng.choice(shapes)}")
    rules = Rules(tables=[TableRule("*", every_change=True)])
    rig.start(rules=rules, journal_rows=rng.choice([10, 1000]))
    rig.sync()
    for action in rng.choices(list(weights), list(weights.values()), k=200):
        action()
    history.end_faults()
    rig.sync()

    for table in TABLES:
        arrived, made = rig.cloud.changes[table], history.account.changes(table)
        assert by_key(arrived) == by_key(made) != {}
        # One statement's evictions have no order among themselves.
        assert [key for _, key, row in arrived if row] == [key for _, key, row in made if row]
        assert rig.cloud.lineages[table].gaps == []
