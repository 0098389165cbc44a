"""`tidegate rows`: act on the rows of a table that have a value."""

from collections.abc import Callable
from typing import Annotated

import typer

from tidegate.erasure.models import RowErasure
from tidegate.terminal import counted
from tidegate.ui.cli import output
from tidegate.ui.cli.erasure import Eraser
from tidegate.ui.cli.parameters import AsJson, Yes
from tidegate.ui.cli.session import confirm, connect, fail

app = typer.Typer(help="Erase rows from the cloud.")

Table = Annotated[str, typer.Argument(help="The device's name for it.")]
Where = Annotated[
    str, typer.Option(metavar="COLUMN=VALUE", help="The value exactly as the devices have it.")
]
Device = Annotated[str | None, typer.Option(help="Only this device's rows.")]

_DEVICES_NAMED = 10
_WHAT_IS_LEFT = (
    "Devices keep their own copies. Kafka and your backups keep the rows until they expire."
)


@app.command()
def erase(
    source: str,
    table: Table,
    where: Where,
    device: Device = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Permanently erase rows, with all their versions, and keep out later ones with that value."""
    Eraser("erase-rows", RowErasure, _describe, _WHAT_IS_LEFT).run(
        source,
        _chosen(table, where, device),
        question=f"erase these rows of {source}/{table} for good",
        job=f"rows of {table}",
        dry_run=dry_run,
        yes=yes,
        as_json=as_json,
    )


@app.command()
def readmit(
    source: str,
    table: Table,
    where: Where,
    device: Device = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Allow rows with an erased value to be mirrored again."""
    body = _chosen(table, where, device)
    with connect(source) as api:
        confirm(f"let these rows of {source}/{table} into Postgres again", yes)
        api.post(f"/sources/{source}/readmit-rows", body)
    done = "Readmitted. To mirror those that devices still have, run: tidegate verify --repair"
    output.report({"readmitted": table}, as_json, done)


def _chosen(table: str, where: str, device: str | None) -> dict[str, object]:
    column, equals, value = where.partition("=")
    if not (column and equals):
        fail("write --where as COLUMN=VALUE")
    return {"source_table": table, "column": column, "value": value, "device": device}


def _describe(erasure: RowErasure, say: Callable[[str], None]) -> None:
    verb = "Would erase" if erasure.dry_run else "Erased"
    say(f"{verb} {counted(erasure.rows, 'row')} of {erasure.source_table}. With all versions:")
    for each in erasure.tables:
        say(f"  {counted(each.rows, 'row')} of {erasure.source}.{each.table}")
    say(f"  staged batches: {erasure.staged_batches:,}")
    say(f"  dead letters: {erasure.dead_letters:,}")
    say(f"  sample rows: {erasure.sample_rows:,}")
    if devices := erasure.devices:
        named = ", ".join(devices[:_DEVICES_NAMED] + ["..."] * (len(devices) > _DEVICES_NAMED))
        say(f"They are from {counted(len(devices), 'device')}: {named}")
    else:
        say("No row has that value. If a device has changed it since, choose the row by its key.")
    whose = erasure.device or "any device"
    say(f"Later rows from {whose} with that {' or '.join(erasure.device_columns)} are kept out.")
    if erasure.views:
        say(f"Materialized views to refresh: {', '.join(erasure.views)}")
    for warning in erasure.warnings:
        say(f"warning: {warning}")
