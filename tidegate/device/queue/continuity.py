"""The rules for telling the cloud how an epoch follows earlier ones. No I/O and no clock.

A verdict says whether the database is the one that earlier rows were read from. A wrong `SAME`
would let the cloud destroy rows, so where two verdicts meet, the worse one counts.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

SAME, UNKNOWN, REPLACED = _VERDICTS = ("same", "unknown", "replaced")

# The cloud is nearly always in the latest earlier epoch. If it is in none, its receipt names one.
_EPOCHS_KEPT = 3


def worst(*verdicts: str) -> str:
    return max(verdicts, key=_VERDICTS.index)


class LastAccepted(NamedTuple):
    """How far the cloud has a table, and the bookmark of the last batch that it took."""

    epoch: str
    watermark: int
    bookmark: str | None


class Ancestor(NamedTuple):
    """An earlier epoch. `verdict` holds for its changes up to the number `through`."""

    verdict: str
    through: int


class Seal(NamedTuple):
    """The last queued change from a database that is gone. The next needs a new epoch."""

    last_seq: int
    verdict: str
    bookmark: list[int]


@dataclass
class Continuity:
    """What ties one table's database to the rows that were sent. Fields are only ever replaced."""

    # The journal's newest entry when it was last looked at. Only this database has it.
    bookmark: list[int] = field(default_factory=list)
    # The last bookmark of the database from which the rows so far were read.
    rows_bookmark: list[int] = field(default_factory=list)
    # How the database follows the rows read so far. Only a snapshot sets it back to `SAME`.
    verdict: str = SAME
    # How the rows now being sent follow each earlier epoch, the latest last.
    ancestors: dict[str, Ancestor] = field(default_factory=dict)
    seals: list[Seal] = field(default_factory=list)
    # Whether the table had no journal when this state file first met it.
    began_without_journal: bool = False
    # Whether the agent itself removed the journal, as it does when the table is dropped.
    removed_journal: bool = False

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Continuity:
        loaded = cls(**fields)
        loaded.ancestors = {epoch: Ancestor(*each) for epoch, each in loaded.ancestors.items()}
        loaded.seals = [Seal(*each) for each in loaded.seals]
        return loaded

    def move_bookmark(self, bookmark: list[int]) -> None:
        self.bookmark = bookmark
        if self.verdict == SAME:
            self.rows_bookmark = bookmark

    def seal(self, last_seq: int, bookmark: list[int]) -> None:
        """Move to `bookmark` as a snapshot begins. Queued changes keep the old bookmark."""
        if self.verdict != SAME:
            seals = self.seals
            if seals and seals[-1].last_seq == last_seq:
                last = seals[-1]._replace(verdict=worst(seals[-1].verdict, self.verdict))
                self.seals = [*seals[:-1], last]
            else:
                self.seals = [*seals, Seal(last_seq, self.verdict, self.rows_bookmark)]
        self.verdict, self.removed_journal = SAME, False
        self.move_bookmark(bookmark)

    def pass_seals(self, first_queued: int | None) -> str:
        """Drop the seals that have no queued change before them, and return their verdict."""
        passed = [s for s in self.seals if first_queued is None or s.last_seq < first_queued]
        self.seals = self.seals[len(passed) :]
        return worst(SAME, *(seal.verdict for seal in passed))

    def end_epoch(self, epoch: str, published: int, verdict: str) -> None:
        """Make an epoch an ancestor. `verdict` is how the next one follows it."""
        if published and epoch not in self.ancestors:
            self._remember(epoch, Ancestor(SAME, published))
        self.ancestors = {
            name: each._replace(verdict=worst(each.verdict, verdict))
            for name, each in self.ancestors.items()
        }

    def knows(self, accepted: LastAccepted, epoch: str, published: int) -> bool:
        """Whether this state file sent all that the cloud has, or has judged it before."""
        through = self.ancestors.get(accepted.epoch, Ancestor(SAME, 0)).through
        return accepted.watermark <= max(through, published if accepted.epoch == epoch else 0)

    def adopt(self, accepted: LastAccepted, verdict: str) -> None:
        """Take the cloud's epoch as an ancestor. `verdict` is how the database follows it."""
        # Queued rows are sent first, and may be from another database than the one just judged.
        verdict = worst(verdict, self.verdict, *(seal.verdict for seal in self.seals))
        known = self.ancestors.get(accepted.epoch, Ancestor(SAME, 0))
        self._remember(accepted.epoch, Ancestor(worst(verdict, known.verdict), accepted.watermark))

    def batch_fields(self, *, is_first: bool) -> dict[str, object]:
        """Return what the next batch says of its database. `is_first` is within its epoch."""
        bookmark = self.seals[0].bookmark if self.seals else self.rows_bookmark
        fields: dict[str, object] = {"bookmark": ":".join(map(str, bookmark))} if bookmark else {}
        if is_first and self.ancestors:
            fields["follows"] = {epoch: each.verdict for epoch, each in self.ancestors.items()}
        return fields

    def _remember(self, epoch: str, ancestor: Ancestor) -> None:
        others = [pair for pair in self.ancestors.items() if pair[0] != epoch]
        self.ancestors = dict([*others, (epoch, ancestor)][-_EPOCHS_KEPT:])
