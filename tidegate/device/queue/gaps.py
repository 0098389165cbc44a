"""Finds the changes that a `keep_history` table has missed, and names the causes of gaps. No I/O.

A snapshot repairs any other table. This kind keeps rows that the device deletes, so a row that is
deleted before it is sent is lost, and the cloud has to be told.
"""

from __future__ import annotations

QUEUE_DISCARDED = "queue_discarded"
JOURNAL_BROKEN = "journal_broken"
DELETED_UNSENT = "deleted_unsent"
TABLE_EMPTIED = "table_emptied"
CLOUD_LOST_ROWS = "cloud_lost_rows"
# These two are for `every_change` tables only.
VALUES_MISSED = "values_missed"
STATE_RESTORED = "state_restored"
# The cloud records this one only if it has had the table before.
STATE_LOST = "state_lost"

_KEYS_KEPT = 100_000


class DeletedRows:
    """Decides whether a row in the journal, but not in the table or `SentRows`, was ever sent."""

    def __init__(self) -> None:
        # Rows that have left `SentRows`, and may have journal entries that are still unread.
        self._sent: set[str] = set()
        # While a snapshot refills `SentRows` with rows that were all sent before: the missing rows
        # that the journal has named once. One entry is a delete, but a second means a write too.
        self._named_once: set[str] | None = None

    def begin_snapshot(self, *, all_were_sent: bool) -> None:
        self._named_once = set() if all_were_sent else None

    def note_removed(self, key: str) -> None:
        """Note that a row that was sent has been deleted."""
        if len(self._sent) < _KEYS_KEPT:
            self._sent.add(key)

    def note_journal_end(self, *, in_snapshot: bool) -> None:
        """Note that the journal is read to its end."""
        self._sent.clear()
        if not in_snapshot or len(self._named_once or ()) > _KEYS_KEPT:
            self._named_once = None

    def was_missed(self, key: str, entries: int) -> bool:
        """Return whether a missing row, which `entries` entries name, may never have been sent."""
        if key in self._sent:
            return False
        if self._named_once is None or entries > 1 or key in self._named_once:
            return True
        self._named_once.add(key)
        return False
