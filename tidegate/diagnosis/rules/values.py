"""Causes that leave the mirror with every row, and without a usable value in some column."""

from collections import Counter
from collections.abc import Iterator

from tidegate.diagnosis.models import Cause, Finding
from tidegate.diagnosis.rules.facts import TableFacts, tidegate
from tidegate.terminal import counted, some_of

_COLUMNS_NAMED = 10
_OR_KEEP = " To leave it as it is, reject the review."


def value_findings(table: TableFacts) -> Iterator[Finding]:
    """Yield them. Each is a problem until an operator has accepted it."""
    yield from _misfit_findings(table)
    unread = [q.column for q in table.questions if q.reason == "reading" and not q.is_accepted]
    if unread:
        yield Finding(
            Cause.TIMES_UNREAD,
            f"The numbers in {some_of(unread)} have no certain reading, so they stay numbers",
            figures={"review_id": table.review_id, "columns": len(unread)},
            advice=f"The review shows each reading. Choose one with --reading.{_OR_KEEP}",
            command=tidegate("reviews show", table.review_id),
        )
    if table.offered:
        yield Finding(
            Cause.TYPES_OFFERED,
            f"The values in {some_of(sorted(table.offered))} allow a more useful type",
            details=[f"{n}: {kind}" for n, kind in sorted(table.offered.items())[:_COLUMNS_NAMED]],
            figures={"review_id": table.offering_review_id, "columns": len(table.offered)},
            advice="The review shows each offer, and the command that takes it.",
            command=tidegate("reviews show", table.offering_review_id),
            problem=False,
        )
    if left_out := [each for each in table.questions if each.reason == "no_room"]:
        is_open = not all(each.is_accepted for each in left_out)
        advice = f"To make room, ignore other columns and mirror these in a new table.{_OR_KEEP}"
        yield Finding(
            Cause.NO_ROOM,
            f"The mirror has no room for {counted(len(left_out), 'column')}, which it ignores",
            details=[f"It lacks {some_of([each.column for each in left_out])}."],
            figures={"review_id": table.review_id, "columns": len(left_out)},
            advice=advice if is_open else None,
            command=tidegate("reviews show", table.review_id) if is_open else None,
            problem=is_open,
        )


def _misfit_findings(table: TableFacts) -> Iterator[Finding]:
    if not table.misfits:
        return
    counts = Counter[tuple[str, str]]()
    for each in table.misfits:
        counts[each.column, each.type] += each.rows
    asking = next((each.review_id for each in table.misfits if not each.is_accepted), None)
    yield Finding(
        Cause.VALUES_DO_NOT_FIT,
        f"The mirror has NULL for {counted(counts.total(), 'value')} that its types cannot hold",
        details=[
            f"{column} ({kind}): {counted(rows, 'value')}, kept in _exact."
            for (column, kind), rows in counts.most_common(_COLUMNS_NAMED)
        ],
        figures={"values": counts.total(), "review_id": asking or table.misfits[0].review_id},
        advice=f"The review shows them, and the fix.{_OR_KEEP}" if asking else None,
        command=tidegate("reviews show", asking) if asking else None,
        problem=asking is not None,
    )
