"""A shop's till with a real agent, which sells, prunes and is restored all through the faults.

The documented join over the record has to give exactly what the till's own ledger has.
"""

import copy
import secrets
import sqlite3
from collections import Counter
from contextlib import closing

import psycopg

from tests.chaos.checker import NOT_THERE
from tests.chaos.devices import Agent
from tests.device import shop
from tests.device.replacing import back_up

NAME = "till"


class Till:
    """Its methods are for one thread at a time."""

    def __init__(self, rig, source, rng):
        folder = rig.devices_dir / f"till-{secrets.token_hex(3)}"
        folder.mkdir(parents=True)
        self._rig, self._source, self._rng, self._file = rig, source, rng, folder / "app.db"
        self._account, self._agent, self._backups = source.account(NAME), None, []
        self.ledger, self.swaps = shop.Ledger(rng, self._run), 0
        self._create()

    def start(self):
        self._agent = self._agent or Agent(self._rig, self._file, self._account)

    def stop(self):
        if self._agent:
            self._agent.kill()
        self._agent = None

    def act(self):
        """Do one thing. Rows are destroyed only once the cloud has them, so none may be lost."""
        ledger, rng = self.ledger, self._rng
        if self.difference():
            return
        ledger.unread.clear()
        swaps = [self._restore, self._restore, self._replace] if self._backups else []
        rng.choice([ledger.sell, ledger.void, ledger.prune, ledger.empty, self._back_up, *swaps])()
        rng.choice([ledger.sell, ledger.edit])()

    def difference(self):
        """Return how the record differs from the ledger, or None."""
        source, counts = self._source.name, self.ledger.counts()
        try:
            with psycopg.connect(self._rig.endpoints.postgres_dsn) as db:
                db.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
                joined = Counter(db.execute(shop.JOIN.format(source=source)))
                count = f"SELECT count(*), count(*) - count(_ended_by) FROM {source}.{{}}__all"
                found = {table: db.execute(count.format(table)).fetchone() for table in counts}
        except NOT_THERE:
            return "the till has no record"
        wanted = {
            table: (rows, len(self.ledger.till.rows[table])) for table, rows in counts.items()
        }
        if found != wanted:
            return f"the till's record has {found} rows in all and now, and its ledger {wanted}"
        if wrong := (joined - self.ledger.joined()) + (self.ledger.joined() - joined):
            return f"the till's record joins wrongly in {wrong.total()} lines: {next(iter(wrong))}"
        return None

    def _back_up(self):
        file = back_up(self._file, self._file.with_suffix(f".{len(self._backups)}"))
        self._backups.append((file, copy.deepcopy(self.ledger.till)))

    def _restore(self):
        file, till = self._rng.choice(self._backups)
        self._take_unit_away(with_state=self._rng.random() < 0.5)
        back_up(file, self._file)
        self.ledger.become(till)
        self.start()

    def _replace(self):
        self._take_unit_away(with_state=self._rng.random() < 0.5)
        for file in self._file.parent.glob("app.db*"):
            file.unlink()
        self.ledger.become(shop.Till())
        self._create()
        self.start()

    def _take_unit_away(self, *, with_state):
        self.stop()
        self.swaps += 1
        for file in self._file.parent.glob("app.state*") if with_state else ():
            file.unlink()

    def _create(self):
        self._run(f"PRAGMA journal_mode = WAL; {shop.CREATE}")
        self.ledger.sell()

    def _run(self, script):
        with closing(sqlite3.connect(self._file, timeout=60)) as db:
            db.executescript(script)
