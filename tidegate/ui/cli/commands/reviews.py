"""`tidegate reviews`: decide where a new schema's columns go in the mirror."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import typer

from tidegate.answers import Json, parse, parse_each
from tidegate.reviews.models import (
    ApprovedReview,
    MappingView,
    ReviewDetail,
    ReviewView,
    SchemaObservation,
)
from tidegate.terminal import counted
from tidegate.ui import wording
from tidegate.ui.cli import output
from tidegate.ui.cli.bulk import chosen_ids, for_each
from tidegate.ui.cli.commands.jobs import waiting
from tidegate.ui.cli.commands.lineages import print_values
from tidegate.ui.cli.commands.review_samples import open_reviews
from tidegate.ui.cli.output import Columns, ago, full_name
from tidegate.ui.cli.parameters import (
    AsJson,
    Id,
    Limit,
    OfDevice,
    OfSource,
    OfTable,
    page_size,
    parse_pairs,
)
from tidegate.ui.cli.session import connect, fail

app = typer.Typer(help="Decide where a new schema's columns go in the mirror.")

_PANEL = "Choices (what is left out stays as proposed)"

_DEVICES_NAMED = 5


def _choice(name: str, metavar: str, text: str) -> object:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=_PANEL)


Renames = Annotated[list[str] | None, _choice("--rename", "COLUMN=NAME", "Its name in the mirror.")]
Types = Annotated[list[str] | None, _choice("--type", "COLUMN=TYPE", "Its Postgres type.")]
Readings = Annotated[
    list[str] | None, _choice("--reading", "COLUMN=READING", "Read its numbers as times.")
]
Ignored = Annotated[list[str] | None, _choice("--ignore", "COLUMN", "Leave it out.")]
Mirrored = Annotated[list[str] | None, _choice("--mirror", "COLUMN", "Take in an ignored one.")]
Into = Annotated[str | None, _choice("--into", "TABLE", "Another mirror table.")]
AllowStale = Annotated[
    bool, _choice("--allow-stale-views", "", "Even if a view reads what is no longer written.")
]
Indexes = Annotated[list[str] | None, _choice("--index", "NAME", "Make an offered index.")]
PartitionBy = Annotated[
    str | None, _choice("--partition-by", "COLUMN", "Partition the new table by a time.")
]
PartitionInterval = Annotated[
    str | None,
    _choice("--partition-interval", "INTERVAL", "day, week, month (the default) or year."),
]
PartitionReading = Annotated[
    str | None,
    _choice("--partition-reading", "READING", "What its numbers count, such as unix_seconds."),
]
IfVersion = Annotated[
    int | None, typer.Option(min=1, help="Only if the review is still at this version.")
]

_COLUMNS: Columns[ReviewView] = {
    "Id": lambda review: review.id,
    "Table": full_name,
    "Status": lambda review: review.status,
    "Class": lambda review: review.classification,
    "Devices": lambda review: review.device_count,
    "Staged": lambda review: review.waiting_rows,
    "Opened": lambda review: ago(review.created_at),
}


def _choices(
    renames: Renames,
    types: Types,
    ignored: Ignored,
    mirrored: Mirrored,
    into: Into,
    stale: bool = False,
    readings: Readings = None,
) -> Json:
    if both := set(ignored or ()) & set(mirrored or ()):
        fail(f"{min(both)!r} cannot be both ignored and mirrored")
    columns: defaultdict[str, Json] = defaultdict(dict)
    for column, name in parse_pairs(renames or (), "COLUMN=NAME").items():
        columns[column]["name"] = name
    for column, kind in parse_pairs(types or (), "COLUMN=TYPE").items():
        columns[column]["type"] = "double precision" if kind.lower() == "double" else kind.lower()
    for column, reading in parse_pairs(readings or (), "COLUMN=READING").items():
        columns[column]["reading"] = reading.lower()
    for column in (*(ignored or ()), *(mirrored or ())):
        columns[column]["ignore"] = column in (ignored or ())
    choices: Json = {"table": into, "columns": columns} if columns or into is not None else {}
    return choices | ({"allow_stale_views": True} if stale else {})


def _layout_choices(
    indexes: Indexes, column: PartitionBy, interval: PartitionInterval, reading: PartitionReading
) -> Json:
    choices: Json = {"indexes": indexes} if indexes else {}
    if column is not None:
        choices["partition"] = {"column": column, "interval": (interval or "month").lower()}
        choices["partition"] |= {"reading": reading.lower()} if reading else {}
    elif (interval, reading) != (None, None):
        fail(f"--partition-{'reading' if interval is None else 'interval'} needs --partition-by")
    return choices


@app.command("list")
def list_reviews(
    source: OfSource = None,
    table: OfTable = None,
    status: Literal["queued", "approved", "rejected"] | None = None,
    limit: Limit = 0,
    as_json: AsJson = False,
) -> None:
    """List reviews, with the devices and rows that wait for each."""
    wanted = {"source": source, "source_table": table, "status": status}
    with connect(source) as api:
        found = api.items("/schema-reviews", limit=page_size(limit), **wanted)
        output.print_list(parse_each(ReviewView, found), as_json, _COLUMNS, "reviews", limit)


app.command("open")(open_reviews)


@app.command()
def show(
    review: Id,
    renames: Renames = None,
    types: Types = None,
    ignored: Ignored = None,
    mirrored: Mirrored = None,
    into: Into = None,
    as_json: AsJson = False,
    stale: AllowStale = False,
    indexes: Indexes = None,
    partition_by: PartitionBy = None,
    interval: PartitionInterval = None,
    reading: PartitionReading = None,
    readings: Readings = None,
) -> None:
    """Show the columns, sample rows, and the DDL that approving with these choices would run."""
    path = f"/schema-reviews/{review}"
    choices = _choices(renames, types, ignored, mirrored, into, stale, readings)
    choices |= _layout_choices(indexes, partition_by, interval, reading)
    with connect() as api:
        answer = api.post(f"{path}/preview", choices) if choices else api.get(path)
        detail = parse(ReviewDetail, answer)
    if as_json:
        output.print_json(detail)
    else:
        print_review(detail)


@app.command()
def approve(
    reviews: Annotated[list[int] | None, typer.Argument(metavar="ID", min=1)] = None,
    every: Annotated[bool, typer.Option("--all", help="All new schemas, as proposed.")] = False,
    source: OfSource = None,
    table: OfTable = None,
    renames: Renames = None,
    types: Types = None,
    ignored: Ignored = None,
    mirrored: Mirrored = None,
    into: Into = None,
    if_version: IfVersion = None,
    as_json: AsJson = False,
    stale: AllowStale = False,
    indexes: Indexes = None,
    partition_by: PartitionBy = None,
    interval: PartitionInterval = None,
    reading: PartitionReading = None,
    readings: Readings = None,
) -> None:
    """Make or extend the mirror table, and replay what is staged. Again, it amends the mapping."""
    choices = _choices(renames, types, ignored, mirrored, into, stale, readings)
    choices |= _layout_choices(indexes, partition_by, interval, reading)
    if (choices or if_version) and len(reviews or ()) != 1:
        fail("choices and --if-version are for one review at a time")
    body = choices | {"action_version": if_version}
    filters: Json = {"source": source, "source_table": table}
    with connect(source) as api:
        queued = parse_each(ReviewView, api.items("/schema-reviews", status="queued", **filters))
        for_each(
            chosen_ids(reviews, every, filters, _new_schemas(queued)),
            "review",
            lambda number: parse(
                ApprovedReview, api.post(f"/schema-reviews/{number}/approve", body, patient=True)
            ),
            _describe_approval,
            as_json,
            lambda description: waiting(api, description, source),
        )


def _new_schemas(queued: Iterable[ReviewView]) -> Iterator[ReviewView]:
    """Leave out the reviews that are open again, whose fix may turn numbers into text."""
    for review in queued:
        if review.questions:
            asked = ". ".join(wording.questions(review))
            output.note(f"Review {review.id} needs a decision of its own. {asked}.")
        else:
            yield review


def _describe_approval(number: int, review: ApprovedReview) -> str:
    for warning in review.warnings:
        output.note(f"warning: review {number}: {warning}")
    if (mapping := review.mapping) is None:
        return f"Approved review {number}."
    columns = counted(len(mapping.columns), "column")
    return (
        f"Approved review {number}: {columns} of {review.source_table}"
        f" into {review.source}.{mapping.table}."
    )


@app.command()
def reject(
    review: Id,
    reason: Annotated[str | None, typer.Option(help="Kept with the review.")] = None,
    if_version: IfVersion = None,
    as_json: AsJson = False,
) -> None:
    """Reject a schema. Its rows stay staged, and it can still be approved."""
    with connect() as api:
        body = {"reason": reason, "action_version": if_version}
        rejected = parse(ReviewView, api.post(f"/schema-reviews/{review}/reject", body))
    staged = counted(rejected.staged_rows, "row")
    said = f"Rejected review {review}. Still staged: {staged}."
    if rejected.mapping:
        said = f"Closed review {review}. The mirror's columns stay as they are."
    output.report(rejected, as_json, said)


@app.command()
def observations(
    source: OfSource = None, device: OfDevice = None, limit: Limit = 0, as_json: AsJson = False
) -> None:
    """List devices' advice that a schema changed, which opens no review."""
    columns: Columns[SchemaObservation] = {
        "Lineage": full_name,
        "Observed": lambda each: ago(each.observed_at),
        "Hash": lambda each: each.schema_hash,
    }
    with connect(source) as api:
        path = "/schema-observations"
        found = api.items(path, limit=page_size(limit), source=source, device=device)
        output.print_list(
            parse_each(SchemaObservation, found), as_json, columns, "observations", limit
        )


def _waiting(review: ReviewDetail) -> str | None:
    if not (count := review.device_count):
        return None
    names = [*review.devices_waiting[:_DEVICES_NAMED], *["…"] * (count > _DEVICES_NAMED)]
    return f"{wording.waiting(review)}: {', '.join(names)}"


_FIELDS: Columns[ReviewDetail] = {
    "Review": lambda review: f"{review.id}, version {review.action_version}",
    "Table": full_name,
    "Status": lambda review: review.status,
    "Open again": lambda review: ". ".join(wording.questions(review)) or None,
    "Class": lambda review: review.classification,
    "Opened": lambda review: ago(review.created_at),
    "Decided": lambda review: ago(review.decided_at),
    "Decided by": lambda review: review.decided_by,
    "Reason": lambda review: review.reason,
    "Waiting": _waiting,
    "Compared with": lambda review: review.compared_with and f"review {review.compared_with}",
    "Mirror table": lambda review: review.proposal and review.proposal.table,
    "Partitioned": lambda review: review.partition and str(review.partition),
}


def print_review(review: ReviewDetail) -> None:
    output.print_fields(review, _FIELDS)
    output.say()
    output.print_table(["", "Column", "On the device", "In the mirror"], _columns(review))
    if samples := review.sample_rows:
        _heading("Sample rows")
        print_values(samples, {})
    if review.ddl:
        _heading("Approving runs")
        for statement in review.ddl:
            for line in f"{statement};".split("\n"):
                output.say(f"  {line}")
    if review.notes:
        _heading("Notes")
        for note in review.notes:
            output.say(f"  {note}")
    _print_values(review)
    _print_offered_indexes(review)
    _print_impact(review)


def _approving(review: ReviewDetail, *flags: str) -> str:
    return shlex.join(["tidegate", "reviews", "approve", str(review.id), *flags])


def _print_values(review: ReviewDetail) -> None:
    if review.misfits:
        _heading("Values that do not fit")
        for misfit in review.misfits:
            output.say(f"  {misfit}", "yellow")
    if review.offers:
        _heading("Other types that the values allow")
    for offer in review.offers:
        flag = "--reading" if offer.reading else "--type"
        output.say(f"  {offer}")
        output.say(
            f"    {_approving(review, f'{flag}={offer.column}={offer.reading or offer.type}')}"
        )


def _print_offered_indexes(review: ReviewDetail) -> None:
    if review.offered_indexes:
        _heading("The device's key and indexes")
        for index in review.offered_indexes:
            output.say(f"  {index}")
    if flags := [f"--index={name}" for name in review.open_indexes]:
        output.say(f"  To make them: {_approving(review, *flags)}")


def _print_impact(review: ReviewDetail) -> None:
    if touched := [*review.views, *review.indexes]:
        _heading("Views and indexes")
        for each in touched:
            output.say(f"  {each.kind} {each.name}: {each.outcome}")
    for title, texts in (("Warnings", review.warnings), ("It would be refused", review.obstacles)):
        if texts:
            _heading(title)
            for text in texts:
                output.say(f"  {text}", "yellow")
    if renames := review.open_renames:
        _heading("Likely renames")
        for rename in renames:
            output.say(f"  {rename.column} looks like {rename.was}, renamed")
        flags = (f"--rename={each.column}={each.mirror_column}" for each in renames)
        output.say(f"  To follow them: {_approving(review, *flags)}")
        flags = (f"--mirror={each.column}" for each in renames)
        output.say(f"  If they are new columns: {_approving(review, *flags)}")


def _heading(text: str) -> None:
    output.say()
    output.say(text, bold=True)


def _columns(review: ReviewDetail) -> list[list[object]]:
    diff, proposal = review.diff, review.proposal or MappingView("", columns=[], ignored=[])
    added = {column.name for column in diff.added}
    before = {change.after.name: change.before for change in diff.changed}
    targets = {each.source: f"{each.name} {each.described_type}" for each in proposal.columns}
    targets |= dict.fromkeys(proposal.ignored, "(ignored)")
    lines: list[list[object]] = []
    for column in review.columns:
        name, declared = column.name, wording.declared(column)
        mark = "+" if name in added else "~" if name in before else ""
        was = f" (was {wording.declared(before[name])})" if name in before else ""
        lines.append([mark, name, declared + was, targets.get(name)])
    return lines + [["-", gone.name, "(removed)", "(kept)"] for gone in diff.removed]
