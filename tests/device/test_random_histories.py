"""Random SQL, mixed with kills, pauses, lost messages, and restores of everything.

A seed replays its history. `TIDEGATE_TEST_SEEDS=2000` runs that many.
"""

import contextlib
import copy
import os
import random
import shutil
import sqlite3

import pytest

from tests.device import replacing
from tests.device.application import bag, contents, statements, table_names
from tests.device.keeping import Releases
from tidegate.device.settings.selection import Rules, TableRule

SHAPES = [
    "(k INTEGER PRIMARY KEY, a, b)",
    "(k INTEGER PRIMARY KEY, a UNIQUE, b TEXT)",
    "(k TEXT COLLATE NOCASE PRIMARY KEY, a REAL, b)",
    "(k, a, b, PRIMARY KEY (a DESC, k)) WITHOUT ROWID",
    "(k PRIMARY KEY, a, b UNIQUE ON CONFLICT REPLACE)",
    "(k, a, b)",
]
VALUES = [*"1234567", "NULL", "1.0", "0.1", "'1'", "'x'", "'X'", "x'31'", "CAST(x'ff' AS TEXT)"]
TABLES = ["p", "q", "r"]


def random_write(rng, table):
    k, a, b = rng.choices(VALUES, k=3)
    clause = rng.choice(["", "OR REPLACE", "OR REPLACE", "OR IGNORE", "OR FAIL", "OR ROLLBACK"])
    many = ", ".join(f"({rng.randrange(60)}, {rng.randrange(60)})" for _ in range(25))
    return rng.choice(
        [
            *[f"INSERT {clause} INTO {table}(k, a) VALUES ({k}, {a})"] * 4,
            f"INSERT {clause} INTO {table}(k, a) VALUES {many}",
            f"UPDATE {clause} {table} SET {rng.choice('kab')} = {a} WHERE k = {k}",
            # Any trigger may change the order in which an index's rows are updated.
            f"UPDATE {clause} {table} NOT INDEXED SET b = {b} WHERE a > {a}",
            f"DELETE FROM {table} WHERE k {rng.choice('=<>')} {k}",
        ]
    )


def random_migration(rng, table):
    shape, other = rng.choice(SHAPES), rng.choice(TABLES)
    return rng.choice(
        [
            *[f"CREATE TABLE {table}{shape}"] * 3,
            f"DROP TABLE {table}",
            f"ALTER TABLE {table} RENAME TO {other}",
            f"ALTER TABLE {table} ADD COLUMN {rng.choice('bc')} DEFAULT {rng.randrange(3)}",
            f"ALTER TABLE {table} DROP COLUMN {rng.choice('bc')}",
            f"ALTER TABLE {table} RENAME COLUMN c TO b",
            f"CREATE UNIQUE INDEX {table}_a ON {table}(a)",
            f"DROP INDEX {table}_a",
            f"BEGIN; CREATE TABLE new{shape}; REPLACE INTO new(k, a) SELECT k, a FROM {table};"
            f" DROP TABLE {table}; ALTER TABLE new RENAME TO {table}; COMMIT",
            "VACUUM",
        ]
    )


class History:
    """The application's SQL also runs on a twin with no agent, and has to fare the same there."""

    def __init__(self, rig, rng):
        self.rig, self.rng = rig, rng
        self.twin = sqlite3.connect(":memory:", isolation_level=None)
        self.twin.text_factory = lambda raw: raw.decode(errors="surrogateescape")
        self.late, self.backups, self.releases = [], {}, Releases()
        rig.uplink = self.unreliable
        rig.downlink = lambda message: self.unreliable(message, self.late)

    def sql(self, script):
        for statement in statements(script):
            with self.releases.watching(self.twin):
                try:
                    expected = self.twin.execute(statement).close()
                except sqlite3.Error as error:
                    expected = str(error)
            assert self.rig.app.attempt(statement) == expected, statement

    def unreliable(self, message, late=None):
        if late is not None and self.rng.random() < 0.1:
            late.append(message)
        return [message] * self.rng.choices([0, 1, 2], [2, 7, 1])[0]

    def write(self):
        self.sql(random_write(self.rng, self.rng.choice(TABLES)))

    def migrate(self):
        self.sql(random_migration(self.rng, self.rng.choice(TABLES)))

    def transact(self):
        self.sql("BEGIN; SELECT * FROM sqlite_master")
        for action in self.rng.choices([self.write, self.step, self.migrate], [4, 2, 1], k=4):
            action()
        self.sql(self.rng.choice(["COMMIT", "ROLLBACK"]))

    def step(self):
        for _ in range(self.rng.randint(1, 5) if self.rig.agent else 0):
            self.rig.step(self.rng.choice([0, 0, 1, 6, 70]))

    def kill_or_start(self):
        (self.rig.kill if self.rig.agent and self.rng.random() < 0.4 else self.rig.start)()

    def reconnect(self):
        self.rig.set_online(self.rng.random() < 0.8)

    def control(self):
        if tables := sorted(self.rig.cloud.lineages):
            self.rng.choice([self.rig.pause, self.rig.resume])(self.rng.choice(tables))

    def deliver_late(self):
        if self.late:
            self.rig.inbox.append(self.late.pop(self.rng.randrange(len(self.late))))

    def restore_cloud(self):
        backup = self.backups.get("cloud") or copy.deepcopy(self.rig.cloud)
        backup.clock = self.rig.cloud.clock
        self.backups["cloud"], self.rig.cloud = copy.deepcopy(self.rig.cloud), backup

    def restore_state(self):
        state = self.rig.config.state
        self.rig.kill()
        with contextlib.suppress(FileNotFoundError):
            if self.backups.setdefault("state", state.with_suffix(".old")).exists():
                shutil.move(self.backups["state"], state)
            else:
                shutil.copyfile(state, self.backups["state"])
        self.rig.start()

    def back_up_device(self):
        rig, twin = self.rig, sqlite3.connect(":memory:")
        self.twin.backup(twin)
        file = replacing.back_up(rig.app.path, rig.app.path.with_suffix(".backup"))
        rig.kill()
        self.backups["device"] = twin, file, rig.config.state.read_bytes()
        rig.start()
        rig.step()

    def restore_device(self):
        if "device" in self.backups:
            twin, file, state = self.backups["device"]
            twin.backup(self.twin)
            self.rng.choice(replacing.RESTORES)(self.rig.app, file)
            self.change_state_file(self.rng.choice(["kept", "lost", state]))

    def replace_device(self):
        replacing.start_afresh(self.rig.app)
        with contextlib.closing(sqlite3.connect(":memory:")) as empty:
            empty.backup(self.twin)
        for table in self.rng.sample(TABLES, self.rng.randint(1, 3)):
            self.sql(f"CREATE TABLE {table}{self.rng.choice(SHAPES)}")
        self.change_state_file(self.rng.choice(["kept", "lost"]))

    def empty_device(self):
        replacing.empty_every_table(self.rig.app, self.rng.choice(["ASC", "DESC"]))
        for table in table_names(self.rig.app.path):
            self.twin.execute(f"DELETE FROM {table}")

    def change_state_file(self, state):
        if state != "kept":
            self.rig.kill()
            self.rig.config.state.write_bytes(b"" if state == "lost" else state)
            self.rig.start()

    def assert_in_sync(self, kept):
        """Tables in `kept` have keep_history, and so the mirror may have more."""
        rig = self.rig
        rig.settle()
        for table in table_names(rig.app.path):
            name = rig.synced_as(table)
            mirrored, rows = rig.mirrored(name), contents(rig.app.path, table)
            assert mirrored >= rows if {table, name} & {*kept} else mirrored == rows, table
        assert self.releases.destroyed(rig.cloud) == []

    def end_faults(self):
        rig = self.rig
        rig.uplink = rig.downlink = lambda message: [message]
        rig.set_online(True)
        for table in rig.cloud.lineages:
            rig.resume(table)
        rig.wait(65)


@pytest.mark.parametrize(
    ("seed", "journal_mode"),
    [(n, ["wal", "delete"][n % 2]) for n in range(int(os.environ.get("TIDEGATE_TEST_SEEDS", 30)))],
)
def test_any_history_ends_equal_destroys_nothing_and_fails_no_statement(rig, seed):
    rng = random.Random(seed)
    history = History(rig, rng)
    weights = {
        history.write: 30,
        history.step: 30,
        history.migrate: 8,
        history.transact: 5,
        history.kill_or_start: 5,
        history.control: 5,
        history.deliver_late: 4,
        history.reconnect: 3,
        history.restore_cloud: 1,
        history.restore_state: 1,
        history.back_up_device: 2,
        history.restore_device: 2,
        history.replace_device: 1,
        history.empty_device: 0.5,
    }
    for table in TABLES:
        history.sql(f"CREATE TABLE {table}{rng.choice(SHAPES)}")
    kept = rng.choice([[], ["r"]])
    logged = [TableRule(table, every_change=True) for table in ["", "qr"][seed % 3 == 2]]
    rig.start(
        journal_bytes=[2000, 10**6][seed % 4 > 0],
        wire_format="json" if seed % 4 == 3 else "compact",
        journal_rows=rng.choice([10, 1000]),
        local_retention_bytes=rng.choice([3000, 10**6]),
        rules=Rules(tables=[*logged, *(TableRule(table, keep_history=True) for table in kept)]),
    )
    rig.step()
    for action in rng.choices(list(weights), list(weights.values()), k=200):
        action()
    history.end_faults()
    history.assert_in_sync(kept)
    # Restarts and migrations make the agent compare whole tables, which may hide a missed write.
    for _ in range(4):
        for _ in range(8):
            history.write()
        history.assert_in_sync(kept)

    history.twin.row_factory = sqlite3.Row
    for table in table_names(rig.app.path):
        twin_rows = map(dict, history.twin.execute(f"SELECT * FROM {table}"))
        assert contents(rig.app.path, table) == bag(twin_rows)
    history.twin.close()
