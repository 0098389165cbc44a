"""The commands of `tidegate lineages` that change a lineage."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from tidegate.answers import Json, parse
from tidegate.lineages import models
from tidegate.terminal import counted
from tidegate.ui import wording
from tidegate.ui.cli import output
from tidegate.ui.cli.commands.jobs import waiting
from tidegate.ui.cli.commands.lineages import find_lineage
from tidegate.ui.cli.output import full_name
from tidegate.ui.cli.parameters import LINEAGE, AsJson, Lineage, OfSource, OfTable, WithLabels, Yes
from tidegate.ui.cli.session import Exit, confirm, connect, fail

if TYPE_CHECKING:
    from tidegate.client import Client

app = typer.Typer()


def _act(
    api: "Client", lineage: models.LineageView, action: models.Action, body: Json, as_json: bool
) -> None:
    with output.spinner(full_name(lineage)):
        answer = api.post(f"/lineages/{lineage.id}/{action}", body or None, patient=True)
    after = parse(models.LineageView, answer)
    output.report(after, as_json, wording.done(action, lineage, after))


class _Target(NamedTuple):
    """One lineage, or those of the devices that have some labels."""

    lineage: str | None
    labels: list[str] | None
    source: str | None
    table: str | None

    def act(self, action: models.Action, body: Json, as_json: bool) -> None:
        if bool(self.labels) == (self.lineage is not None):
            fail("give either a LINEAGE or --label")
        if self.lineage is not None and (self.source, self.table) != (None, None):
            fail("--source and --table go with --label")
        with connect(self.source) as api:
            if self.lineage is not None:
                _act(api, find_lineage(api, self.lineage), action, body, as_json)
                return
            selection = {"labels": self.labels, "source": self.source, "source_table": self.table}
            with output.spinner(", ".join(self.labels or ())):
                answer = api.post(f"/lineages/{action}", body | selection, patient=True)
            found = parse(models.AffectedSelection, answer)
        if not found.selected:
            fail("no lineage is of a device with those labels", Exit.NOT_FOUND)
        others = found.selected - len(found.lineages)
        rest = f" It does not apply to {others:,} more." if others else ""
        done = wording.ACTIONS[action].done
        output.report(found, as_json, f"{done} {counted(len(found.lineages), 'lineage')}.{rest}")


@app.command()
def pause(
    lineage: Annotated[str | None, LINEAGE] = None,
    reason: Annotated[str | None, typer.Option(help="Shown on the hold and the device.")] = None,
    as_json: AsJson = False,
    labels: WithLabels = None,
    source: OfSource = None,
    table: OfTable = None,
) -> None:
    """Have the device buffer this table until you resume it."""
    _Target(lineage, labels, source, table).act("pause", {"reason": reason}, as_json)


@app.command()
def resume(
    lineage: Annotated[str | None, LINEAGE] = None,
    as_json: AsJson = False,
    labels: WithLabels = None,
    source: OfSource = None,
    table: OfTable = None,
) -> None:
    """Release an operator's hold, and no other."""
    _Target(lineage, labels, source, table).act("resume", {}, as_json)


@app.command()
def reset_materialization(
    lineage: Annotated[str | None, LINEAGE] = None,
    same_cause: Annotated[
        bool,
        typer.Option("--same-cause", help="Also that table's other lineages with the same error."),
    ] = False,
    every: Annotated[
        bool, typer.Option("--all", help="All that have an error and pass the filters.")
    ] = False,
    source: OfSource = None,
    table: OfTable = None,
    error: Annotated[str | None, typer.Option(help="Only errors with this text.")] = None,
    resume: Annotated[bool, typer.Option(help="--no-resume leaves an operator's hold.")] = True,
    as_json: AsJson = False,
) -> None:
    """Clear a mirror error that you have fixed, and try the staged rows again."""
    if every == (lineage is not None) or (every and same_cause):
        fail("give either a LINEAGE, with or without --same-cause, or --all")
    if not every and (source, table, error) != (None, None, None):
        fail("--source, --table and --error go with --all")
    with connect(source) as api:
        if lineage is not None:
            found = find_lineage(api, lineage)
            if not same_cause:
                _act(api, found, "reset-materialization", {"resume": resume}, as_json)
                return
            source, table = found.source, found.source_table
            if (error := found.materialization_last_error) is None:
                fail("this lineage has no materialization error", Exit.CONFLICT)
        body = {"source": source, "source_table": table, "error": error, "resume": resume}
        with output.spinner("Resetting"):
            answer = api.post("/lineages/reset-materialization", body, patient=True)
        reset = parse(models.Affected, answer)
    output.report(reset, as_json, f"Reset {counted(len(reset.lineages), 'lineage')}.")


@app.command()
def snapshot(
    lineage: Annotated[str | None, LINEAGE] = None,
    as_json: AsJson = False,
    labels: WithLabels = None,
    source: OfSource = None,
    table: OfTable = None,
) -> None:
    """Ask the device to send every row again."""
    _Target(lineage, labels, source, table).act("snapshot", {}, as_json)


@app.command()
def discard_staged(
    lineage: Lineage,
    force: Annotated[
        bool, typer.Option("--force", help="Also if the device cannot send them again.")
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Throw the staged rows away, and ask the device for a snapshot."""
    with connect() as api:
        found = find_lineage(api, lineage)
        rows = f"{counted(found.staged_rows, 'staged row')} of {full_name(found)}"
        if found.staged_batches and not (found.chained or force):
            fail(f"the device cannot send the {rows} again. --force loses them", Exit.CONFLICT)
        confirm(f"discard {rows}" + ("" if found.chained else ", for good"), yes)
        _act(api, found, "discard-staged", {"force": force}, as_json)


@app.command()
def acknowledge_gaps(
    lineage: Lineage,
    reason: Annotated[str | None, typer.Option(help="Kept in the audit log.")] = None,
    as_json: AsJson = False,
) -> None:
    """Accept that the table may have missed changes. `why` then stops reporting its gaps."""
    with connect() as api:
        _act(api, find_lineage(api, lineage), "acknowledge-gaps", {"reason": reason}, as_json)


@app.command()
def delete(lineage: Lineage, yes: Yes = False, as_json: AsJson = False) -> None:
    """Remove its staged and mirror rows. A device that still syncs it starts again."""
    with connect() as api:
        found = find_lineage(api, lineage)
        confirm(f"delete {full_name(found)}, with its staged rows and its rows in the mirror", yes)
        with waiting(api, f"Deleting {full_name(found)}", found.source):
            api.delete(f"/lineages/{found.id}")
    output.report({"deleted": found.id}, as_json, f"Deleted {full_name(found)}.")
