"""The rules for telling the cloud how an epoch follows earlier ones. No I/O and no clock.

A verdict says whether the database is the one that earlier rows were read from. A wrong `SAME`
would let the cloud take one row for another, so where two verdicts meet, the worse one counts.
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


class Part(NamedTuple):
    """Queued changes up to a number, with all that their batches say of them.

    A snapshot or a new column *seals* the queue, which is then sent as it was read.
    """

    last_seq: int
    # How the next part follows it, in a new epoch. None if the epoch goes on.
    verdict: str | None
    bookmark: str
    heading: str
    # The others are as in `CaptureRecord` and `Progress`.
    origin: dict[str, Any] | None = None
    origin_at: int = 0
    complete_at: int = 0
    unproven_to: int = 0
    extended_at: int = 0
    extended_hash: str = ""


@dataclass
class Continuity:
    """What ties one table's database to the rows that were sent. Fields are only ever replaced."""

    # The last bookmark of the database from which the rows so far were read, if it is not the
    # timeline's.
    rows_bookmark: str = ""
    # How the database follows the rows read so far. Only a snapshot sets it back to `SAME`.
    verdict: str = SAME
    # How the rows now being sent follow each earlier epoch, the latest last.
    ancestors: dict[str, Ancestor] = field(default_factory=dict)
    seals: list[Part] = field(default_factory=list)

    @classmethod
    def from_json(cls, fields: dict[str, Any], heading: str) -> Continuity:
        def text(bookmark: Any) -> str:  # Files of formats 1 and 2 have two numbers.
            return bookmark if isinstance(bookmark, str) else ":".join(map(str, bookmark))

        return cls(
            text(fields["rows_bookmark"]),
            fields.get("verdict", SAME),
            {epoch: Ancestor(*each) for epoch, each in fields.get("ancestors", {}).items()},
            [
                Part(seq, verdict, text(bookmark), *(rest or [heading]))
                for seq, verdict, bookmark, *rest in fields.get("seals", [])
            ],
        )

    def seal(self, part: Part) -> None:
        """Close the queue behind its last change."""
        seals = self.seals
        if seals and seals[-1].last_seq == part.last_seq:
            verdicts = [each.verdict for each in (seals[-1], part) if each.verdict]
            self.seals = [*seals[:-1], seals[-1]._replace(verdict=_worst_if_any(verdicts))]
        else:
            self.seals = [*seals, part]

    def pass_seals(self, first_queued: int | None) -> str | None:
        """Drop the seals that have no queued change before them, and return their verdict."""
        passed = [s for s in self.seals if first_queued is None or s.last_seq < first_queued]
        self.seals = self.seals[len(passed) :]
        return _worst_if_any([seal.verdict for seal in passed if seal.verdict])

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
        verdict = worst(verdict, self.verdict, *(seal.verdict or SAME for seal in self.seals))
        known = self.ancestors.get(accepted.epoch, Ancestor(SAME, 0))
        self._remember(accepted.epoch, Ancestor(worst(verdict, known.verdict), accepted.watermark))

    @property
    def follows(self) -> dict[str, str]:
        """What an epoch's first batch says of the epochs before it."""
        return {epoch: each.verdict for epoch, each in self.ancestors.items()}

    def _remember(self, epoch: str, ancestor: Ancestor) -> None:
        others = [pair for pair in self.ancestors.items() if pair[0] != epoch]
        self.ancestors = dict([*others, (epoch, ancestor)][-_EPOCHS_KEPT:])


def _worst_if_any(verdicts: list[str]) -> str | None:
    return worst(*verdicts) if verdicts else None
