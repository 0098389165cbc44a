"""A seeded history of a shop's `orders`, with all that an operator can do to their mirror."""

import random
from datetime import UTC, datetime, timedelta

from tidegate.local.waiting import wait_until

COLUMNS = {
    **{"id": "INTEGER", "total": "NUMERIC", "sold_at": "TEXT", "quantity": "INTEGER"},
    **{"note": "TEXT", "customer": "TEXT", "card": "TEXT"},
}
CUSTOMERS = ("ann", "bob", "cy", "di", "ed", "flo")


class Till:
    """A device and the rows that it has. Every till uses the same ids."""

    def __init__(self, source, name, keep_history=False):
        self.device, self.rows = source.device(name, chained=True), {}
        self.script, self.keep_history = self.device.table("orders"), keep_history
        self.script.columns, self.total = dict(COLUMNS), "total"

    def send(self, rows=(), deletes=(), **fields):
        self.rows |= {row["id"]: row for row in rows}
        for key in deletes:
            del self.rows[key]
        named = [{self.total if n == "total" else n: v for n, v in r.items()} for r in rows]
        fields |= {"declared_types": {"sold_at": "DATETIME"}, "keep_history": self.keep_history}
        self.device.send("orders", named, deletes=[{"id": key} for key in deletes], **fields)

    def snapshot(self, rows, database="same"):
        follows, self.rows = {self.script.epoch: database}, {}
        self.script.new_epoch()
        self.send(rows, follows=follows, snapshot_complete=True)

    def rename_total(self):
        self.total = "amount"
        self.script.columns = {"amount" if n == "total" else n: a for n, a in COLUMNS.items()}


class Shop:
    """Call `play`. The till `kiosk` has `keep_history`, so its rows expire from the mirror."""

    def __init__(self, source, db, seed, *, erasures=True):
        self.source, self.db, self.random = source, db, random.Random(seed)
        source.set_policy(row_events=True, history=self.random.choice(["deleted", "all"]))
        self.tills = [Till(source, name, name == "kiosk") for name in ("a", "b", "c", "kiosk")]
        for till in self.tills:
            till.send([self.order(n) for n in range(1, 9)])
        self.review = source.approve("orders", columns={"total": {"type": "numeric"}})["id"]
        self.acts = [self.retype, self.retype, self.rename_note, self.miss_a_rename]
        self.acts += [self.expire, self.purge_a_till]
        self.acts += [self.erase_a_customer, self.erase_the_card] * erasures
        self.random.shuffle(self.acts)
        self._quantity = "bigint"

    def order(self, number):
        choose = self.random.choice
        age = timedelta(days=choose([1, 2, 100]), milliseconds=self.random.randrange(10**7))
        sold_at = (datetime.now(UTC) - age).replace(tzinfo=None)
        return {
            "id": number,
            "total": choose([self.random.randrange(100), self.random.randrange(10**4) / 100]),
            "sold_at": sold_at.isoformat(" ", "milliseconds"),
            "quantity": choose([1, 2, 3, 4, None]),
            "note": choose(["to go", "é", None]),
            "customer": choose(CUSTOMERS),
            "card": str(self.random.randrange(10**4)),
        }

    def play(self, after_each=lambda: None):
        for act in self.acts:
            self.trade()
            act()
            after_each()
        self.trade()
        self.expire()

    def trade(self):
        """Have each till change some rows, and wait until the mirror has them."""
        for till in self.tills:
            new = [self.order(n) for n in self.random.sample(range(1, 16), 3)]
            if self.random.random() < 0.25:
                kept = {n: row for n, row in till.rows.items() if self.random.random() < 0.8}
                rows = kept | {row["id"]: row for row in new}
                till.snapshot(list(rows.values()), self.random.choice(["same", "replaced"]))
            else:
                till.send(new)
                till.send(deletes=self.random.sample(sorted(till.rows), 1 - till.keep_history))
        self.drain()

    def drain(self):
        for till in self.tills:
            till.device.status()
            self.source.lineage("orders", till.device.name, staged_batches=0)

    def amend(self, review, **columns):
        self.source.call("POST", f"/schema-reviews/{review}/approve", {"columns": columns})

    def retype(self):
        others = {"bigint", "text", "numeric", "double precision"} - {self._quantity}
        self._quantity = self.random.choice(sorted(others))
        self.amend(self.review, quantity={"type": self._quantity})

    def rename_note(self):
        self.amend(self.review, note={"name": "remark"})

    def miss_a_rename(self):
        """A till renames `total`. It is first approved as another column, and then corrected."""
        till = self.tills[0]
        till.rename_total()
        till.send([self.order(n) for n in (1, 2, 20)])
        till.send(deletes=[20])
        review = self.source.approve("orders", columns={"amount": {"name": "amount"}})["id"]
        self.drain()
        self.amend(review, amount={"name": "total", "type": "numeric"})

    def expire(self):
        retention = {"column": "sold_at", "days": 30}
        path = f"/sources/{self.source.name}/policy"
        self.source.call("PATCH", path, {"tables": {"orders": {"retention": retention}}})
        old = f"""
            SELECT FROM {self.source.name}.orders__all WHERE sold_at < now() - interval '30 days'
            AND (_device = 'kiosk' OR _ended_by IS NOT NULL)"""

        def has_expired():
            # A row that came late would be kept for another 30 days.
            self.db.execute(
                "DELETE FROM tidegate.late_rows WHERE lineage_id = %s",
                [self.source.lineage("orders", "kiosk")["id"]],
            )
            return not self.db.execute(old).rowcount

        wait_until(has_expired, "old rows stay", 60, 0.1)

    def purge_a_till(self):
        name = self.tills.pop(2).device.name
        self.source.call("DELETE", f"/sources/{self.source.name}/devices/{name}", purge=True)

    def erase_a_customer(self):
        chosen = {"column": "customer", "value": self.random.choice(CUSTOMERS)}
        self._erase("rows", chosen)

    def erase_the_card(self):
        self._erase("column", {"column": "card"})

    def _erase(self, what, chosen):
        path = f"/sources/{self.source.name}/erase-{what}"
        self.source.call("POST", path, {"source_table": "orders", **chosen})
