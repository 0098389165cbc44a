"""Digests of whole pages of sent rows, so that a comparison need not encode unchanged rows.

A page is a run of rows in the table's order, and each of its sent rows has its id. It has a digest
only while those sent rows are exactly the rows that were digested: triggers in the state file take
the digest away when one of them changes. So pages only save time, and any of them may be dropped.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from .state import State


class SentPage(NamedTuple):
    id: int
    rows: int
    digest: bytes | None
    has_blobs: bool


class SentPages:
    def __init__(self, state: State, lineage_id: int) -> None:
        self._state, self._run, self._id = state, state.run, lineage_id

    def holding(self, key: str) -> SentPage | None:
        found = self._run("page_of_key", self._id, key).fetchone()
        return found and SentPage(*found)

    def ids(self, keys: Sequence[str]) -> list[int | None]:
        """Return the page of each key, if it has one."""
        return list(map(dict(self._state.fetch_by_keys("pages_of_keys", self._id, keys)).get, keys))

    def add(self) -> int:
        """Return the id of a new page, which has no rows yet."""
        return self._run("add_page", self._id).lastrowid or 0

    def join(self, id: int, keys: Sequence[str]) -> None:
        self._state.run_many("join_page", [(id, self._id, key) for key in keys])

    def save(self, page: SentPage) -> None:
        self._run("save_page", *page)

    def remove(self, id: int) -> None:
        self._run("remove_page", id)

    def keep_only(self, ids: Collection[int]) -> None:
        for (id,) in self._run("page_ids", self._id).fetchall():
            if id not in ids:
                self.remove(id)
