"""A schema review, laid out for the person who decides it."""

import shlex

from tidegate.reviews.models import DeviceColumn, FullReview, TableMapping
from tidegate.terminal import counted
from tidegate.ui.cli import output
from tidegate.ui.cli.commands.lineages import print_values
from tidegate.ui.cli.output import Columns, ago, full_name

_DEVICES_NAMED = 5


def _waiting(review: FullReview) -> str | None:
    if not (count := review.device_count):
        return None
    names = [*review.devices_waiting[:_DEVICES_NAMED], *["…"] * (count > _DEVICES_NAMED)]
    rows = counted(review.staged_rows, "row")
    return f"{rows} from {counted(count, 'device')}: {', '.join(names)}"


_FIELDS: Columns[FullReview] = {
    "Review": lambda review: f"{review.id}, version {review.action_version}",
    "Table": full_name,
    "Status": lambda review: review.status,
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


def print_review(review: FullReview) -> None:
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
    _print_offered_indexes(review)
    _print_impact(review)


def _print_offered_indexes(review: FullReview) -> None:
    if review.offered_indexes:
        _heading("The device's key and indexes")
        for index in review.offered_indexes:
            output.say(f"  {index}")
    if flags := [f"--index={name}" for name in review.open_indexes]:
        command = shlex.join(["tidegate", "reviews", "approve", str(review.id), *flags])
        output.say(f"  To make them: {command}")


def _print_impact(review: FullReview) -> None:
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
        command = shlex.join(["tidegate", "reviews", "approve", str(review.id), *flags])
        output.say(f"  To follow them: {command}")


def _heading(text: str) -> None:
    output.say()
    output.say(text, bold=True)


def _columns(review: FullReview) -> list[list[object]]:
    diff, proposal = review.diff, review.proposal or TableMapping("", columns=[], ignored=[])
    added = {column.name for column in diff.added}
    before = {change.after.name: change.before for change in diff.changed}
    targets = {each.source: f"{each.name} {each.type}" for each in proposal.columns}
    targets |= dict.fromkeys(proposal.ignored, "(ignored)")
    lines: list[list[object]] = []
    for column in review.columns:
        name, declared = column.name, _declared(column)
        mark = "+" if name in added else "~" if name in before else ""
        was = f" (was {_declared(before[name])})" if name in before else ""
        lines.append([mark, name, declared + was, targets.get(name)])
    return lines + [["-", gone.name, "(removed)", "(kept)"] for gone in diff.removed]


def _declared(column: DeviceColumn) -> str:
    key = f" key {column.pk_ordinal}" if column.pk_ordinal else ""
    return f"{column.decl_type_affinity}{key}{' not null' if column.not_null else ''}"
