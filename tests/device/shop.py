"""A till that keeps its own ledger, while everything happens to it that can happen to a database.

Many of its rows have equal values, and SQLite uses their keys again. So only the ledger, which
gives each row a name that is not in the database, knows which are the same.
"""

import copy
import itertools
import re
from collections import Counter
from dataclasses import dataclass, field

from tests.device import replacing
from tests.device.application import query
from tidegate.device.settings.selection import Rules, TableRule

SCHEMAS = {
    "customers": "(id INTEGER PRIMARY KEY, name TEXT)",
    "orders": "(id INTEGER PRIMARY KEY, customer_id INT, total INT)",
    "lines": "(order_id INT NOT NULL, n INT NOT NULL, item TEXT, PRIMARY KEY (order_id, n))",
}
CREATE = "; ".join(f"CREATE TABLE {name}{schema}" for name, schema in SCHEMAS.items())
JOIN = """
    SELECT c.name, o.id, o.total, l.n, l.item
    FROM {source}.orders__all o
    JOIN {source}.lines__all l ON l._device = o._device AND l.order_id = o.id AND l._life && o._life
    JOIN {source}.customers__all c
      ON c._device = o._device AND c.id = o.customer_id AND c._life && o._life
"""


@dataclass(frozen=True)
class Sold:
    """One version of a row. `name` is the ledger's for it, and `parent` that of its parent."""

    name: int
    value: object
    parent: int | None = None


@dataclass
class Till:
    """What the database holds: each table's rows by key."""

    rows: dict = field(default_factory=lambda: {table: {} for table in SCHEMAS})
    has_note: bool = False
    # What the application calls the tables that it has renamed.
    names: dict = field(default_factory=dict)


class Ledger:
    """Writes to a till with `run`, and keeps the last version of every row that it ever had."""

    def __init__(self, rng, run):
        self.rng, self._run, self.till, self._names = rng, run, Till(), itertools.count()
        self.ever = {table: {} for table in SCHEMAS}
        # The rows whose last version the agent may not have read. None of them is deleted.
        self.unread = set()

    def run(self, sql):
        self._run(re.sub(r"\w+", lambda word: self.till.names.get(word[0], word[0]), sql))

    def rename(self, table):
        now = self.till.names.get(table, table)
        name = self.rng.choice(sorted({table, f"{table}_2", f"{table}_3"} - {now}))
        self._run(f"ALTER TABLE {now} RENAME TO {name}")
        self.till.names[table] = name

    def counts(self):
        return {table: len(rows) for table, rows in self.ever.items()}

    def joined(self):
        """What `JOIN` has to give."""
        found = Counter()
        for (_, n), line in self.ever["lines"].values():
            number, order = self.ever["orders"][line.parent]
            found[
                self.ever["customers"][order.parent][1].value, number, order.value, n, line.value
            ] += 1
        return found

    def become(self, till):
        self.till = copy.deepcopy(till)
        for table, rows in self.till.rows.items():
            for key, row in rows.items():
                self._note(table, key, row)

    def sell(self):
        rng, rows, sql = self.rng, self.till.rows, ["BEGIN"]
        if not rows["customers"] or rng.random() < 0.2:
            name = rng.choice(["Ann", "Bo"])
            self._add("customers", max(rows["customers"], default=0) + 1, name)
            sql.append(f"INSERT INTO customers(name) VALUES ('{name}')")
        customer, total = rng.choice(sorted(rows["customers"])), rng.choice([3, 3, 5])
        number = max(rows["orders"], default=0) + 1
        order = self._add("orders", number, total, rows["customers"][customer].name)
        sql.append(f"INSERT INTO orders(customer_id, total) VALUES ({customer}, {total})")
        for n in range(1, rng.randint(1, 3) + 1):
            item = self._add(
                "lines", (number, n), rng.choice(["coffee", "coffee", "tea"]), order.name
            )
            sql.append(f"INSERT INTO lines VALUES ({number}, {n}, '{item.value}')")
        self.run("; ".join([*sql, "COMMIT"]))

    def edit(self):
        if orders := self.till.rows["orders"]:
            number = self.rng.choice(sorted(orders))
            old, total = orders[number], self.rng.choice([3, 5, 8])
            self._note("orders", number, Sold(old.name, total, old.parent))
            same = f"SELECT id, customer_id, {total} FROM orders WHERE id = {number}"
            update = f"UPDATE orders SET total = {total} WHERE id = {number}"
            self.run(
                self.rng.choice([update, f"REPLACE INTO orders(id, customer_id, total) {same}"])
            )

    def void(self):
        """Delete the newest order, and often sell again before the agent can see that."""
        if self._delete(sorted(self.till.rows["orders"])[-1:]) and self.rng.random() < 0.7:
            self.sell()

    def prune(self):
        orders = sorted(self.till.rows["orders"])
        self._delete(orders[: self.rng.randint(0, len(orders))])

    def empty(self):
        names = {row.name for rows in self.till.rows.values() for row in rows.values()}
        if not names & self.unread:
            self.run("BEGIN; DELETE FROM orders; DELETE FROM lines; DELETE FROM customers; COMMIT")
            self.till.rows = Till().rows
            self.sell()

    def _delete(self, numbers):
        rows = self.till.rows
        lines = [key for key in rows["lines"] if key[0] in numbers]
        gone = [*(("orders", each) for each in numbers), *(("lines", each) for each in lines)]
        if not numbers or any(rows[table][key].name in self.unread for table, key in gone):
            return False
        listed = ", ".join(map(str, numbers))
        self.run(
            f"BEGIN; DELETE FROM lines WHERE order_id IN ({listed});"
            f" DELETE FROM orders WHERE id IN ({listed}); COMMIT"
        )
        for table, key in gone:
            del rows[table][key]
        return True

    def _add(self, table, key, value, parent=None):
        return self._note(table, key, Sold(next(self._names), value, parent))

    def _note(self, table, key, row):
        self.till.rows[table][key], self.ever[table][row.name] = row, (key, row)
        self.unread.add(row.name)
        return row


class Shop:
    """Puts a ledger's till, with the real agent in a `Rig`, through a random history."""

    def __init__(self, rig, rng, **settings):
        self.rig, self.rng, self.ledger = rig, rng, Ledger(rng, rig.app.run)
        self.backups, self.paused, self.done = [], set(), []
        rig.app.run(CREATE)
        self.ledger.sell()
        modes = [{}, {}, {"keep_history": True}, {"every_change": True}]
        rules = Rules(
            tables=[TableRule(table, **rng.choice(modes)) for table in ("orders", "lines")]
        )
        rig.start(rules=rules, wire_format=rng.choice(["compact", "json"]), **settings)
        self.drain()

    def live(self, actions):
        ledger = self.ledger
        weights = {
            **{ledger.sell: 12, ledger.edit: 4, ledger.void: 5, ledger.prune: 3, ledger.empty: 1},
            **{self.back_up: 3, self.restore: 3, self.replace: 1, self.lose_state: 1},
            **{self.migrate: 2, self.pause: 2, self.disconnect: 1, self.stop: 1, self.drain: 2},
            **{self.ask_for_snapshot: 0.5, self.rename: 2},
        }
        for action in self.rng.choices(list(weights), list(weights.values()), k=actions):
            self.done.append(action.__name__)
            action()
            if self.rig.agent and self.rng.random() < 0.7:
                self.poll()
        self.drain()

    def poll(self):
        """Let the agent read all that has changed. It may be unable to send it."""
        self.rig.wait(1)
        self.ledger.unread.clear()

    def drain(self):
        rig = self.rig
        while self.paused:
            rig.resume(self.paused.pop())
        if not rig.online:
            rig.set_online(True)
        self.poll()
        rig.now += 5
        rig.settle()

    def pause(self):
        self.paused.add(table := self.rng.choice(sorted(SCHEMAS)))
        self.rig.pause(table)

    def disconnect(self):
        self.rig.set_online(False)

    def stop(self):
        self.rig.kill()

    def ask_for_snapshot(self):
        self.rig.cloud.ask_for_snapshot(self.rng.choice(sorted(SCHEMAS)))
        self.rig.set_online(self.rig.online)

    def rename(self):
        if not query(self.rig.app.path, "SELECT 1 FROM sqlite_master WHERE type = 'trigger'"):
            self.poll()  # Only the agent's triggers tell a renamed table from a new one.
        self.ledger.rename(self.rng.choice(sorted(SCHEMAS)))

    def migrate(self):
        till, run = self.ledger.till, self.ledger.run
        table = self.rng.choice(["customers", "lines"])
        if self._has_every_change() or self.rng.random() < 0.3:
            run("VACUUM")
        elif not till.has_note:
            run("SELECT * FROM orders")  # After a restore in place, this reloads the schema.
            run("ALTER TABLE orders ADD note TEXT" + self.rng.choice(["", " DEFAULT 'none'"]))
            till.has_note = True
        else:
            # A rebuild takes the triggers, so the agent must know the table, and by this name.
            if till.names or not self.rig.config.state.exists():
                self.poll()
            run(
                f"BEGIN; CREATE TABLE new{SCHEMAS[table]}; INSERT INTO new SELECT * FROM {table};"
                f" DROP TABLE {table}; ALTER TABLE new RENAME TO {table}; COMMIT"
            )
            self.poll()  # Until then the table has no triggers.

    def back_up(self):
        """Copy the database and the state file, as an image of the disk would."""
        if not query(self.rig.app.path, "PRAGMA table_info(_tidegate_v2_journal)"):
            return  # A backup from before the agent's journal would be another database.
        rig, was_running = self.rig, bool(self.rig.agent)
        file = rig.app.path.with_suffix(f".{len(self.backups)}")
        replacing.back_up(rig.app.path, file)
        rig.kill()
        self.backups.append((file, self._state(), copy.deepcopy(self.ledger.till)))
        if was_running:
            rig.start()

    def _state(self):
        state = self.rig.config.state
        return state.read_bytes() if state.exists() else b""

    def restore(self):
        if self.backups:
            file, state, till = self.rng.choice(self.backups)
            self._change_unit(self.rng.choice([None, None, b"", state]))
            self.rng.choice(replacing.RESTORES)(self.rig.app, file)
            self.ledger.become(till)

    def replace(self):
        self._change_unit(self.rng.choice([None, b""]))
        replacing.start_afresh(self.rig.app)
        self.rig.app.run(CREATE)
        self.ledger.become(Till())
        self.ledger.sell()

    def lose_state(self):
        self._change_unit(b"")

    def _change_unit(self, state):
        """What is only on the old unit would be lost, so the agent first reads it, or sends it."""
        if state is None and not self._has_every_change():
            self.poll()
            return
        self.drain()
        if state is not None:
            self.rig.kill()
            if state:
                self.rig.config.state.write_bytes(state)
            else:
                self.rig.config.state.unlink()
        if not self._has_every_change():
            self.rng.choice([self.disconnect, self.pause, self.stop])()

    def _has_every_change(self):
        """Such a table waits for the cloud before it begins a snapshot, and reports gaps."""
        return any(rule.every_change for rule in self.rig.config.rules.tables)
