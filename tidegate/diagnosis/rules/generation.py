"""Tells of a database that was recently replaced or restored."""

from collections.abc import Iterator

from tidegate.diagnosis.rules.facts import Cause, Facts, Finding
from tidegate.lineages.rules.state import Lineage

SHOWN_SECONDS = 7 * 86400


def generation_findings(facts: Facts, lineage: Lineage | None) -> Iterator[Finding]:
    """Yield where the earlier rows are. It is no problem, since none was destroyed."""
    if lineage is None or facts.age(lineage.generation_began_at) > SHOWN_SECONDS:
        return
    where = (
        "Earlier rows stay in the mirror, with a lower _generation."
        if lineage.keep_history
        else "Rows that it lacks, or has with other values, go to the mirror's history table."
    )
    yield Finding(
        Cause.NEW_GENERATION,
        f"The device's database was replaced or restored: generation {lineage.generation}",
        lineage.generation_began_at,
        [where],
        {"generation": lineage.generation},
        problem=False,
    )
