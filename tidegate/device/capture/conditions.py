"""What the agent knows to be wrong, in the form that its status reports it. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..settings.selection import Chosen, Refused, Rules
from ..sqlite.catalog import Skipped

COLUMN_WITHHELD = "column_withheld"
TABLE_WITHHELD = "table_withheld"
TABLE_UNSUPPORTED = "table_unsupported"
ROWS_SKIPPED = "rows_skipped"
BRIEF_ROWS = "brief_rows"
BUDGET_SPENT = "budget_spent"

_MAX_CONDITIONS = 200


class Condition(NamedTuple):
    """One thing that keeps data on the device. Without a table, it concerns the whole device.

    The cloud shows a `kind` that it does not know as a problem, with its `detail`.
    """

    kind: str
    detail: str
    source_table: str | None = None
    column: str | None = None


def withheld_conditions(decisions: Iterable[object], rules: Rules) -> Iterator[Condition]:
    """Yield the tables and columns that stay on the device although no rule names them.

    What a rule excludes by name is the user's choice, and not even its name leaves the device.
    """
    for table in decisions:
        if isinstance(table, Skipped) and rules.receives(table.name):
            continue
        if isinstance(table, Skipped) and not rules.excludes_table(table.name):
            kind = TABLE_UNSUPPORTED if table.is_expected else TABLE_WITHHELD
            yield Condition(kind, table.reason, table.name)
        elif isinstance(table, Refused):
            yield Condition(TABLE_WITHHELD, table.reason, table.name)
        elif isinstance(table, Chosen):
            names = (table.name, table.table.name)
            for column, reason in table.withheld.items():
                if not any(rules.excludes_column(name, column) for name in names):
                    yield Condition(COLUMN_WITHHELD, reason, table.name, column)


def encode_conditions(conditions: Sequence[Condition]) -> list[dict[str, str]]:
    """Return the conditions as a status carries them, within the limits that the cloud sets."""
    if (more := len(conditions) - _MAX_CONDITIONS) > 0:
        conditions = sorted(conditions, key=lambda each: each.kind == TABLE_UNSUPPORTED)
        kept, rest = conditions[:_MAX_CONDITIONS], conditions[_MAX_CONDITIONS]
        is_harmless = rest.kind == TABLE_UNSUPPORTED
        conditions = kept if is_harmless else [*kept, Condition("more", f"and {more} more")]
    return [
        {name: _sendable(text) for name, text in each._asdict().items() if text is not None}
        for each in conditions
    ]


def _sendable(text: str) -> str:
    return text[:500].replace("\0", "?").encode(errors="replace").decode()
