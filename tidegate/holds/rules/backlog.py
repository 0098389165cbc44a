"""What the workers' table keeps for each lineage that is behind."""

from typing import Literal

from msgspec import Struct

from tidegate.holds.rules.holds import below_threshold
from tidegate.lineages.rules.state import Hold, Lineage
from tidegate.sources.rules import Caps, Policy


class Backlog(Struct, frozen=True, kw_only=True, gc=False):
    format_version: Literal[1] = 1
    lineage_id: int
    partition: int
    source: str
    staged_rows: int
    staged_bytes: int
    holds: tuple[Hold, ...]
    caps: Caps

    @classmethod
    def of(cls, lineage: Lineage, policy: Policy) -> "Backlog":
        return cls(
            lineage_id=lineage.id,
            partition=lineage.ingress_partition,
            source=lineage.source,
            staged_rows=lineage.staged_rows,
            staged_bytes=lineage.staged_bytes,
            holds=tuple(hold for hold in Hold if hold in lineage.holds),
            caps=policy.caps(lineage.source_table),
        )

    @property
    def cleared(self) -> bool:
        return not (self.staged_bytes or self.holds)

    @property
    def may_resume(self) -> bool:
        """Whether it is held for volume and below its threshold. Postgres decides the resume."""
        below = below_threshold(self.staged_rows, self.staged_bytes, self.caps)
        return Hold.VOLUME in self.holds and below

    @property
    def share_of_cap(self) -> float:
        return max(self.staged_rows / self.caps.rows, self.staged_bytes / self.caps.bytes)
