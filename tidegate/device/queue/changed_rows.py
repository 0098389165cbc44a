"""The keys that the journal has named, until their rows are read.

A key is *due* if its row has changed. Otherwise it only holds a birth for the snapshot to send.
"""

from __future__ import annotations

from collections.abc import Sequence

from .record import CaptureRecord
from .state import State

# In place of a birth: the key's last entry is a delete.
FREE = -1


class ChangedRows:
    """One table's marked keys. It keeps the counts in `record` right."""

    def __init__(self, state: State, lineage_id: int, record: CaptureRecord) -> None:
        self._run, self._id, self._record = state.run, lineage_id, record
        self._state = state

    def get(self, key: str) -> tuple[int, int | None] | None:
        """Return a key's birth, or 0, and the entry since which it is due, if it is."""
        if not self._record.marked_rows:
            return None
        found: tuple[int, int | None] | None = self._run("changed_row", self._id, key).fetchone()
        return found

    def among(self, keys: Sequence[str]) -> set[str]:
        """Return those of the keys that are marked."""
        if not self._record.marked_rows:
            return set()
        return {key for (key,) in self._state.fetch_by_keys("marked_keys", self._id, keys)}

    def put(self, key: str, born: int, due: int | None, was: tuple[int, int | None] | None) -> None:
        """Mark a key. `was` is what `get` gave for it."""
        if (born, due) != was:
            self._run("put_changed_row", self._id, key, born, due)
            self._record.marked_rows += was is None
            self._record.changed_rows += bool(due) - bool(was and was[1])

    def take(self, key: str) -> int:
        """Unmark a key, and return its birth, or 0."""
        if (found := self.get(key)) is None:
            return 0
        self._run("remove_changed_row", self._id, key)
        self._record.marked_rows -= 1
        self._record.changed_rows -= bool(found[1])
        return found[0]

    def due(self, limit: int) -> list[str]:
        """Return the keys whose rows have changed, in the order in which they first did."""
        return [key for (key,) in self._run("due_keys", self._id, limit)]

    def keep_due(self, *, with_births: bool) -> None:
        """Unmark the keys that are not due."""
        if self._record.marked_rows:
            self._run("remove_undue_rows", self._id)
            self._record.marked_rows = self._record.changed_rows
            if not with_births:
                self._run("forget_births", self._id)

    def clear(self) -> None:
        if self._record.marked_rows:
            self._run("clear_changed_rows", self._id)
            self._record.marked_rows = self._record.changed_rows = 0
