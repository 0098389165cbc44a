"""Invariant 9, judged from the application's side: which rows may the cloud no longer have?"""

import sqlite3
from collections import defaultdict
from contextlib import contextmanager


def facts(row):
    return frozenset((name, repr(value)) for name, value in row.items() if value is not None)


class Releases:
    """The rows that the application has itself deleted or changed, as seen on its twin."""

    def __init__(self):
        self._released, self._seen = defaultdict(set), defaultdict(set)
        self._later_names = defaultdict(set)

    @contextmanager
    def watching(self, twin):
        before, tables = _rows(twin), _tables(twin)
        yield
        after = _rows(twin)
        for old in tables - _tables(twin):  # A renamed table goes on in its mirror.
            for names in [self._later_names[old], *self._later_names.values()]:
                if old in names or names is self._later_names[old]:
                    names |= _tables(twin) - tables
        for table, _, _, row in before | after:
            self._seen[table].add(row)
        for table, _, _, row in before - after:
            self._released[table].add(row)

    def destroyed(self, cloud):
        """The rows that reached the mirror, were never released, and are nowhere in the cloud."""
        found = []
        for table, reached in cloud.reached.items():
            excused = {*map(facts, cloud.rows(table) + cloud.history[table])}
            names = {table, *self._later_names[table]}
            excused = excused.union(*(self._released[name] for name in names))
            missing = {*map(facts, reached)} - excused
            if cloud.lineages[table].every_change:  # It also gets what one statement overwrites.
                missing &= set().union(*(self._seen[name] for name in names))
            # A row that only gained a column is still there.
            found += [(table, row) for row in missing if not any(row <= each for each in excused)]
        return found


def _tables(twin):
    return {row[0] for row in twin.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def _rows(twin):
    """Each row with what makes up its key, since a row that moves is deleted and written again."""
    found, cursor = set(), twin.cursor()
    for table, sql in twin.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"):
        cursor.row_factory = sqlite3.Row
        rowid = "NULL" if "WITHOUT ROWID" in sql else "rowid"
        for row in map(dict, cursor.execute(f"SELECT {rowid} AS place, * FROM {table}")):
            found.add((table, sql, row.pop("place"), facts(row)))
    return found
