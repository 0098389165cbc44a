"""A shop's seeded random history, with real agents and an operator."""

import random
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import count

import psycopg

from tests.device.application import query
from tests.device.gateway import Gateway
from tidegate.local.waiting import wait_until

RELATIONS = ["orders", "orders__all"]
ORDERS = """CREATE TABLE orders(id INTEGER PRIMARY KEY, sold_at DATETIME, total NUMERIC,
    items INTEGER, customer TEXT, phone TEXT, note TEXT)"""
STEPS = [
    *("sell", "edit", "void", "prune", "migrate", "retype", "rename"),
    *("erase_rows", "erase_column", "purge", "prune_old", "expire"),
]
_KEPT_DAYS = 30


class Shop(ExitStack):
    """Each of `STEPS` is a method. `erased` has the values that must be in no file."""

    def __init__(self, source, folder, seed):
        super().__init__()
        self.source, self.random, self.erased = source, random.Random(seed), set()
        self._folder, self._numbers, self.tills = folder, count(1), []
        self._at, self._choices = f"/sources/{source.name}", {}

    def open(self):
        self.source.set_policy(allow_additive_continue=True)
        self._add_till()
        self._review = self.source.approve("orders")["id"]
        self._add_till()
        self.source.wait()

    def take(self, step):
        getattr(self, step)()
        self.source.wait()

    def sell(self, till=None, days_ago=None):
        till = till or self.random.choice(self.tills)
        for _ in range(self.random.randint(5, 15)):
            days = days_ago or self.random.randint(0, 6)
            at = f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%d %H:%M:%S}"
            total, items = self.random.randint(1, 9999) / 100, self.random.randint(1, 9)
            customer = f"customer<{self.random.randint(1, 40)}>"
            till.app.run(
                "INSERT INTO orders(sold_at, total, items, customer, phone, note) VALUES"
                f" ('{at}', {total}, {items}, '{customer}', 'phone-{next(self._numbers)}', '')"
            )

    def edit(self):
        self._run(f"UPDATE orders SET total = items + 0.125, note = 'a,\"b\"' WHERE {self._some()}")

    def void(self):
        self._run("DELETE FROM orders WHERE id = (SELECT max(id) FROM orders)")
        self.sell()

    def prune(self):
        self._run(f"DELETE FROM orders WHERE {self._some()}")

    def migrate(self):
        """Every till adds the same columns in the same order, so no schema needs a person."""
        till = self.random.choice(self.tills)
        name = f"extra_{len(query(till.app.path, 'PRAGMA table_info(orders)'))}"
        till.app.run(f"ALTER TABLE orders ADD {name} TEXT; UPDATE orders SET {name} = id")

    def retype(self):
        column, kinds = self.random.choice(
            [("total", ["numeric", "double precision", "text"]), ("items", ["bigint", "text"])]
        )
        now = self._choices.get(column, {}).get("type", kinds[0])
        self._amend(column, type=self.random.choice([each for each in kinds if each != now]))

    def rename(self):
        self._amend("note", name=f"note_{next(self._numbers)}")

    def erase_rows(self):
        if known := self.query("SELECT DISTINCT customer FROM orders__all ORDER BY 1"):
            (value,) = self.random.choice(known)
            wanted = {"source_table": "orders", "column": "customer", "value": value}
            self.source.call("POST", f"{self._at}/erase-rows", wanted)
            self.erased.add(value)

    def erase_column(self):
        if "phone-" not in self.erased:
            wanted = {"source_table": "orders", "column": "phone"}
            self.source.call("POST", f"{self._at}/erase-column", wanted)
            self.erased.add("phone-")

    def purge(self):
        till = self.tills.pop(self.random.randrange(len(self.tills)))
        till.agents[-1].kill()
        self.source.call("DELETE", f"{self._at}/devices/{till.account['name']}", purge=True)
        self.erased.add(f"'{till.account['name']}'")
        self._add_till()

    def prune_old(self):
        till = self.random.choice(self.tills)
        self.sell(till, days_ago=3 * _KEPT_DAYS)
        self.source.wait()
        till.app.run(f"DELETE FROM orders WHERE sold_at < date('now', '-{_KEPT_DAYS} days')")

    def expire(self):
        policy = {"retention": {"column": "sold_at", "days": _KEPT_DAYS}}
        self.source.set_policy(tables={"orders": policy})
        left = f"SELECT FROM orders__all WHERE sold_at < now() - interval '{_KEPT_DAYS + 1} days'"
        wait_until(lambda: not self.query(left), "the old orders did not expire", 120, 0.2)
        self.source.set_policy(tables={"orders": None})

    def query(self, statement):
        with psycopg.connect(self.source.endpoints.postgres_dsn) as db:
            db.execute(f"SET search_path = {self.source.name}")
            return db.execute(statement).fetchall()

    def _add_till(self):
        name = f"till-{next(self._numbers)}"
        (self._folder / name).mkdir()
        till = Gateway(self.source, self._folder / name, None, self.source.account(name))
        self.callback(till.app.stop)
        till.app.run(ORDERS)
        self.sell(till)
        self.callback(till.start().kill)
        self.source.lineage("orders", name)
        self.tills.append(till)

    def _amend(self, column, **choice):
        self._choices.setdefault(column, {}).update(choice)
        body = {"columns": {column: choice}}
        self.source.call("POST", f"/schema-reviews/{self._review}/approve", body)

    def _run(self, script):
        self.random.choice(self.tills).app.run(script)

    def _some(self):
        return f"id % 3 = {self.random.randrange(3)}"
