"""The rows that the mirror will hold once the queue is empty: a key and a digest for each.

Comparing a table with them finds the changes that fire no trigger, and spares sending a row that
has not changed. In the state file, their table is called `ledger`.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from hashlib import blake2b
from itertools import count, repeat
from typing import NamedTuple

from tidegate.wire.keys import MAX_KEY_LENGTH, mirror_key
from tidegate.wire.values import dump_rows

from ..sqlite.rows import Row
from .record import CaptureRecord
from .sent_pages import SentPages
from .state import State

# How many keys one search for those without a page looks through.
_SEARCHED_KEYS = 100_000


class SentRow(NamedTuple):
    # None if the row was too large to send.
    digest: int | None
    # The number of its last change.
    seq: int
    born: int


class SentRows:
    """One table's sent rows. A row counts as sent once its change is queued."""

    def __init__(self, state: State, lineage_id: int, record: CaptureRecord) -> None:
        self._run, self._id, self._record = state.run, lineage_id, record
        self._state, self.pages = state, SentPages(state, lineage_id)
        # Every poll asks each table for its oversized rows, and nearly always there are none.
        self._may_have_oversized = True

    @property
    def count(self) -> int:
        return self._record.ledger_rows

    def get(self, key: str) -> SentRow | None:
        entry = self._run("sent_row", self._id, key).fetchone()
        return entry and SentRow(*entry)

    def digests(self, keys: Sequence[str]) -> dict[str, int | None]:
        """Return the digest of each of these keys that was sent."""
        return dict(self._state.fetch_by_keys("sent_digests", self._id, keys))

    def has_key(self, key: str) -> bool:
        return self.get(key) is not None

    def keys_after(self, after: str, limit: int) -> list[str]:
        return [key for (key,) in self._run("sent_keys", self._id, after, limit).fetchall()]

    def unpaged_keys(self, after: str, limit: int) -> tuple[list[str], str | None]:
        """Return the next keys that no page's digest covers, and the key to go on after, if any."""
        (end,) = self._run("sent_key_ahead", self._id, after, _SEARCHED_KEYS).fetchone() or (None,)
        keys = [key for (key,) in self._run("unpaged_keys", self._id, after, end, limit).fetchall()]
        return keys, keys[-1] if len(keys) == limit else end

    def oversized_keys(self) -> list[str]:
        """Return the keys of a few of the rows that were too large to send."""
        if not self._may_have_oversized:
            return []
        keys = [key for (key,) in self._run("oversized_keys", self._id)]
        self._may_have_oversized = bool(keys)
        return keys

    def whole_keys(self, shortened: set[str]) -> dict[str, str]:
        """Map keys that the mirror has shortened to the whole keys, where those are known."""
        keys = self._run("long_keys", self._id, MAX_KEY_LENGTH) if shortened else ()
        return {short: key for (key,) in keys if (short := mirror_key(key)) in shortened}

    def last_change(self, key: str) -> int:
        """Return the number of the row's last change, or 0 if it is gone or could not be sent."""
        entry = self.get(key)
        return entry.seq if entry and entry.digest is not None else 0

    def oldest_change(self, default: int) -> int:
        """Return the lowest number among the rows' last changes, or `default` with no rows."""
        (oldest,) = self._run("oldest_change", self._id).fetchone()
        return default if oldest is None else int(oldest)

    def encode(self, row: Row) -> tuple[bytes, int]:
        """Return a row's JSON and its digest."""
        (body,), (digest,) = self.encode_all([row])
        return body, digest

    def encode_all(self, rows: Sequence[Row]) -> tuple[list[bytes], Sequence[int]]:
        """Return each row's JSON and digest. A column that was added as NULL changes no digest."""
        columns, values = self._record.columns, [row.values for row in rows]
        always = len(columns) - self._record.added_columns
        if values and len(values[0]) != len(columns):  # A change of schema is not taken up yet.
            columns, values = columns[: len(values[0])], [each[: len(columns)] for each in values]
        bodies = dump_rows(columns, values)
        digested = list(bodies)
        for index, each in enumerate(values) if always < len(columns) else ():
            if None in each[always:]:
                kept = [n for n, value in enumerate(each) if n < always or value is not None]
                (digested[index],) = dump_rows(
                    [columns[n] for n in kept], [[each[n] for n in kept]]
                )
        digests = b"".join([blake2b(each, digest_size=8).digest() for each in digested])
        return bodies, struct.unpack(f">{len(rows)}q", digests)

    def put(self, key: str, entry: SentRow, *, is_new: bool) -> None:
        self._run("put_sent_row", self._id, key, *entry)
        self._record.ledger_rows += is_new
        self._may_have_oversized |= entry.digest is None

    def add_all(
        self, keys: Sequence[str], digests: Sequence[int], first: int, born: int, page: int = 0
    ) -> None:
        """Add new keys, whose changes have the numbers from `first` on."""
        rows = zip(repeat(self._id), keys, digests, count(first), repeat(born), repeat(page))
        self._state.insert("add_sent_row", rows)
        self._record.ledger_rows += len(keys)

    def remove(self, key: str) -> None:
        """Remove a key, which must be present."""
        self._run("remove_sent_row", self._id, key)
        self._record.ledger_rows -= 1

    def clear(self, kept_from: int | None = None) -> None:
        """Remove all rows, but those whose last change has this number or a higher one."""
        self.pages.keep_only(())
        removed = self._run("clear_sent_rows", self._id, kept_from).rowcount
        self._record.ledger_rows = 0 if kept_from is None else self.count - removed

    def mark_oversized(self, seq: int) -> bool:
        """Mark a change's row as too large. Returns False if the row has changed again since."""
        self._may_have_oversized = True
        return bool(self._run("mark_oversized", self._id, seq).rowcount)
