"""`tidegate reviews open`: review a new version's schemas before it is rolled out."""

import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidegate.answers import parse
from tidegate.reviews.models import ReviewDetail
from tidegate.ui.cli import output
from tidegate.ui.cli.output import Columns, full_name
from tidegate.ui.cli.parameters import AsJson
from tidegate.ui.cli.session import Exit, connect, fail

if TYPE_CHECKING:
    from tidegate.device.commands.sample import SampleTable

_COLUMNS: Columns[ReviewDetail] = {
    "Id": lambda review: review.id,
    "Table": full_name,
    "Status": lambda review: review.status,
    "Class": lambda review: review.classification,
    "Columns": lambda review: [column.name for column in review.columns],
}


def _agent_option(name: str, metavar: str, text: str) -> object:
    panel = "As the device agent will be run"
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


def open_reviews(
    source: str,
    sample: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, help="A SQLite file of the new version."),
    ],
    config: Annotated[Path | None, _agent_option("--config", "FILE", "Its config file.")] = None,
    state: Annotated[
        Path | None, _agent_option("--state", "FILE", "A copy of its state file.")
    ] = None,
    include_tables: Annotated[
        list[str] | None, _agent_option("--include-table", "TABLE", "Sync only these.")
    ] = None,
    exclude_tables: Annotated[
        list[str] | None, _agent_option("--exclude-table", "TABLE", "Never sync these.")
    ] = None,
    exclude_columns: Annotated[
        list[str] | None, _agent_option("--exclude-column", "TABLE.COLUMN", "Never send these.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Open a review for each table of a sample file, to approve it before devices send it."""
    if state and not state.is_file():
        fail(f"there is no state file {state}")
    given = {"include_tables": include_tables, "exclude_tables": exclude_tables}
    flags = {name: names for name, names in given.items() if names}
    tables = _read(sample, config, state, flags, exclude_columns or [])
    for verdict in (table.verdict for table in tables if not table.description):
        if verdict.is_fault:
            fail(f"{verdict.table} would not sync: {verdict.reason}")
        output.note(f"{verdict.table} would not sync: {verdict.reason}")
    if not (described := [table.description for table in tables if table.description]):
        fail(f"{sample} has no table that would sync", Exit.NO)
    with connect(source) as api:
        opened = [
            parse(ReviewDetail, api.post("/schema-reviews", {"source": source, **description}))
            for description in described
        ]
    output.print_list(opened, as_json, _COLUMNS, "reviews")
    if not as_json and any(review.status == "queued" for review in opened):
        output.note("Next: `tidegate reviews show ID`, and then `tidegate reviews approve ID`.")


def _read(
    sample: Path,
    config: Path | None,
    state: Path | None,
    flags: dict[str, list[str]],
    exclude_columns: list[str],
) -> "list[SampleTable]":
    # Late, so that other commands do not load the device agent.
    from tidegate.device.commands.sample import read_sample
    from tidegate.device.errors import DeviceError
    from tidegate.device.settings.config import AgentSettings, column_exclusion

    try:
        settings = AgentSettings(config, flags, map(column_exclusion, exclude_columns))
        return read_sample(sample, settings.rules, state)
    except DeviceError as error:
        fail(str(error))
    except sqlite3.Error as error:
        fail(f"cannot read {sample} as a SQLite database: {error}")
