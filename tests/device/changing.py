"""The application's own account of its changes, to hold `every_change` and row events against.

It comes from a twin with no agent. Recursive triggers make SQLite report what REPLACE evicts too.
"""

import sqlite3
from collections import defaultdict

from tidegate.wire.keys import key_text


class Twin:
    """A database that runs the application's SQL, and lists each table's changes in order."""

    def __init__(self):
        self.db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self.db.text_factory = lambda raw: raw.decode(errors="surrogateescape")
        self.db.execute("PRAGMA recursive_triggers = ON")
        slots = ", ".join(f"c{n}" for n in range(30))
        self.db.execute(f"CREATE TEMP TABLE audit(layout, op, deleting, {slots})")
        self.db.create_function("deleting", 0, lambda: self._verb == "DELETE")
        self._layouts, self._verb = [], None

    def attempt(self, statement):
        """Run a statement, and return SQLite's error or None."""
        self._verb = statement.split()[0].upper()
        is_migration = self._verb in ("CREATE", "ALTER", "DROP")
        if is_migration:
            for (name,) in self._all("SELECT name FROM sqlite_temp_master WHERE type = 'trigger'"):
                self.db.execute(f"DROP TRIGGER temp.{name}")
        try:
            return self.db.execute(statement).close()
        except sqlite3.Error as error:
            return str(error)
        finally:
            if is_migration:
                for (table,) in self._all("SELECT name FROM sqlite_master WHERE type = 'table'"):
                    self._watch(table)

    def changes(self, table):
        """Each change as its op, key and values.

        A new key is a delete and an insert, and REPLACE under the same key is an update.
        """
        found, evicted = [], []
        for layout, op, deleting, *values in self._all("SELECT * FROM audit ORDER BY rowid"):
            name, keys, columns = self._layouts[layout]
            if name != table:
                continue
            old, new = (_key(keys, values[n * len(keys) :]) for n in (0, 1))
            row = dict(zip(columns, values[2 * len(keys) :], strict=False))
            if op == "delete" and not deleting:
                evicted.append(old)
                continue
            if op == "insert" and new in evicted:
                op = "update"
                evicted.remove(new)
            found += [("delete", key, None) for key in evicted]
            evicted = []
            if op == "delete" or old != new:
                found.append(("delete", old, None))
            if op != "delete":
                found.append((op if old == new else "insert", new, row))
        return found

    def _watch(self, table):
        info = self._all(f"PRAGMA table_xinfo({table})")
        keys, columns = [c[1] for c in info if c[5]], [c[1] for c in info]
        if not keys or any(c[5] and not c[3] and c[2] != "INTEGER" for c in info):
            keys.append("rowid")
        self._layouts.append((table, keys, columns))
        sides = {"insert": ("new", "new"), "update": ("old", "new"), "delete": ("old", "old")}
        for op, (before, after) in sides.items():
            values = [f"{before}.{k}" for k in keys] + [f"{after}.{c}" for c in keys + columns]
            slots = ", ".join(f"c{n}" for n in range(len(values)))
            self.db.execute(
                f"CREATE TEMP TRIGGER {table}_{op} AFTER {op} ON main.{table} BEGIN"
                f" INSERT INTO audit(layout, op, deleting, {slots})"
                f" VALUES ({len(self._layouts) - 1}, '{op}', deleting(),"
                f" {', '.join(values)}); END"
            )

    def _all(self, query):
        return self.db.execute(query).fetchall()


def _key(names, values):
    pk = dict(zip(names, values, strict=False))
    rowid = pk.pop("rowid", None)
    return key_text(pk if pk and None not in pk.values() else {**pk, "$rowid": rowid})


def by_key(changes):
    """Each key's changes, in a form in which 1, 1.0 and '1' differ."""
    found = defaultdict(list)
    for op, key, row in changes:
        found[key].append((op, row and repr(sorted(row.items()))))
    return dict(found)
