"""What the agent knows to be wrong, in the form that its status reports it. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .selection import Chosen, Rules
from .sqlite.catalog import Skipped

COLUMN_WITHHELD = "column_withheld"
TABLE_WITHHELD = "table_withheld"
TABLE_UNSUPPORTED = "table_unsupported"
ROWS_SKIPPED = "rows_skipped"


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
        if isinstance(table, Skipped) and not rules.excludes_table(table.name):
            kind = TABLE_UNSUPPORTED if table.is_expected else TABLE_WITHHELD
            yield Condition(kind, table.reason, table.name)
        elif isinstance(table, Chosen):
            for column, reason in table.withheld.items():
                if not rules.excludes_column(table.name, column):
                    yield Condition(COLUMN_WITHHELD, reason, table.name, column)
