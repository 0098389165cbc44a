"""`tidegate columns`: act on one column of a table, for the whole fleet."""

from collections.abc import Callable
from typing import Annotated

import typer

from tidegate.erasure.models import Erasure
from tidegate.terminal import counted
from tidegate.ui.cli import output
from tidegate.ui.cli.erasure import Eraser
from tidegate.ui.cli.parameters import AsJson, Yes
from tidegate.ui.cli.session import confirm, connect

app = typer.Typer(help="Erase a column's values from the cloud.")

_WHAT_IS_LEFT = (
    "Kafka and your backups keep the values until they expire. Devices go on sending the column"
    " until you add it to their exclude_columns, but Postgres stores none of it."
)


@app.command()
def erase(
    source: str,
    table: Annotated[str, typer.Argument(help="The device's name for it.")],
    column: Annotated[str, typer.Argument(help="The device's name for it, or the mirror's.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Permanently erase a column's values from the mirror, history, staging and dead letters."""
    Eraser("erase-column", Erasure, _describe, _WHAT_IS_LEFT).run(
        source,
        {"source_table": table, "column": column},
        question=f"erase {column} of {source}/{table} for good",
        job=f"column {column}",
        dry_run=dry_run,
        yes=yes,
        as_json=as_json,
    )


@app.command()
def readmit(
    source: str,
    table: Annotated[str, typer.Argument(help="The device's name for it.")],
    column: Annotated[str, typer.Argument(help="The device's name for it.")],
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Allow an erased column to be mirrored again."""
    with connect(source) as api:
        confirm(f"let values of {column} of {source}/{table} into Postgres again", yes)
        api.post(f"/sources/{source}/readmit-column", {"source_table": table, "column": column})
    done = f"Readmitted {column}. To mirror it, amend the table's reviews: tidegate reviews list"
    output.report({"readmitted": column}, as_json, done)


def _describe(erasure: Erasure, say: Callable[[str], None]) -> None:
    verb = "Would erase" if erasure.dry_run else "Erased"
    say(f"{verb} {', '.join(erasure.device_columns)} of {erasure.source_table} from:")
    for each in erasure.tables:
        columns = ", ".join([*each.columns, "_exact"])
        say(f"  {counted(each.rows, 'row')} of {erasure.source}.{each.table} ({columns})")
    say(f"  staged batches: {erasure.staged_batches:,}")
    say(f"  dead letters: {erasure.dead_letters:,}")
    if erasure.views:
        say(f"Views that read it: {', '.join(erasure.views)}")
    for name in erasure.likely_renames:
        say(f"{name} looks like the same column under another name. If it is, erase it too.")
    for warning in erasure.warnings:
        say(f"warning: {warning}")
