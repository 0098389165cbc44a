"""One schema review: what changed, what approving it would do, and the decision."""

from collections.abc import Iterator
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.text import Text
from textual.binding import Binding, BindingType

from tidegate.client import Client
from tidegate.models.base import parse
from tidegate.models.reviews import DeviceColumn, FullReview, Review, TableMapping
from tidegate.terminal import counted
from tidegate.tui import look
from tidegate.tui.detail import Detail
from tidegate.tui.dialogs import Confirm

_STATUS_COLOURS = {"queued": look.WARN, "approved": look.GOOD, "rejected": look.BAD}
_CLASS_COLOURS = {"ambiguous": look.WARN, "breaking": look.BAD}


def classification(review: Review) -> Text:
    name = review.classification
    return look.line(name, _CLASS_COLOURS.get(name, look.GOOD))


class ReviewDetail(Detail[FullReview]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "approve", "Approve"),
        Binding("r", "reject", "Reject"),
    ]

    def __init__(self, client: Client, review_id: int) -> None:
        super().__init__(client, f"/schema-reviews/{review_id}")

    def fetch(self) -> FullReview:
        return parse(FullReview, self.client.get(self.path))

    def caption(self, review: FullReview) -> Text:
        name = look.line(f"Review {review.id}: {review.source}/{review.source_table}", "bold")
        status = look.line(review.status, _STATUS_COLOURS.get(review.status, ""))
        return Text("  ").join([name, status, classification(review)])

    def content(self, review: FullReview) -> RenderableType:
        return Group(*_sections(review))

    def available_actions(self, review: FullReview) -> dict[str, bool]:
        return {
            "approve": review.status != "approved" and review.proposal is not None,
            "reject": review.status == "queued",
        }

    def action_approve(self) -> None:
        # The version is the one on the screen, so the API refuses if another has decided since.
        seen = {"action_version": self.subject.action_version}
        question = f"Approve it as proposed? {_waiting(self.subject)}."

        def approve(_: str | None) -> None:
            self.act(f"{self.path}/approve", seen, "Approved")

        self.app.push_screen(Confirm(question, "Approve", approve))

    def action_reject(self) -> None:
        seen = {"action_version": self.subject.action_version}
        question = "Reject it? Its rows stay staged, and it can still be approved."

        def reject(reason: str | None) -> None:
            self.act(f"{self.path}/reject", seen | {"reason": reason}, "Rejected")

        self.app.push_screen(Confirm(question, "Reject", reject, with_reason=True))


def _waiting(review: FullReview) -> str:
    rows, devices = counted(review.staged_rows, "row"), counted(review.device_count, "device")
    return f"Waiting: {rows} from {devices}"


def _sections(review: FullReview) -> Iterator[RenderableType]:
    if review.device_count:
        yield look.line(f"{_waiting(review)} ({', '.join(review.devices_waiting)})", width=150)
    if review.decided_at:
        decision = f"{review.status.title()} by {review.decided_by}"
        reason = f": {review.reason}" if review.reason else ""
        yield look.lines(f"{decision} {look.ago(review.decided_at)}{reason}")
    base, mapping = review.compared_with, review.mapping or review.proposal
    yield look.heading(f"Columns, against review {base}" if base else "Columns of a new table")
    yield look.grid(_diff(review, mapping))
    if review.notes:
        yield look.heading("Notes")
        yield from (look.lines(note, look.WARN) for note in review.notes)
    if review.status != "approved":
        if review.ddl:
            yield look.heading("Approving it runs")
            yield look.lines("\n".join(review.ddl))
        other = f"\nFor other names or types: tidegate reviews approve {review.id} --help"
        yield Text(other, look.QUIET)


def _diff(review: FullReview, mapping: TableMapping | None) -> Iterator[tuple[Text, ...]]:
    """Every column, the changes first, with a sample and what it becomes in the mirror."""
    diff, samples = review.diff, review.sample_rows
    targets = dict.fromkeys(mapping.ignored, "ignored") if mapping else {}
    for column in mapping.columns if mapping else ():
        renamed = f" as {column.name}" if column.name != column.source else ""
        targets[column.source] = column.type + renamed

    def row(sign: str, colour: str, column: DeviceColumn, before: str = "") -> tuple[Text, ...]:
        name = column.name
        sample = next((each[name] for each in samples if each.get(name) is not None), "")
        texts = (f"{sign} {name}", before + _declared(column), targets.get(name, ""))
        return *(look.line(text, colour) for text in texts), look.line(sample, look.QUIET, 24)

    yield tuple(Text(title, look.QUIET) for title in ("  Name", "Device", "Mirror", "Sample"))
    yield from (row("-", look.BAD, column) for column in diff.removed)
    for change in diff.changed:
        yield row("~", look.WARN, change.after, f"{_declared(change.before)} → ")
    yield from (row("+", look.GOOD, column) for column in diff.added)
    touched = {column.name for column in (*diff.added, *(c.after for c in diff.changed))}
    yield from (row(" ", "", each) for each in review.columns if each.name not in touched)


def _declared(column: DeviceColumn) -> str:
    key = f"key {column.pk_ordinal}" if column.pk_ordinal else ""
    words = (column.decl_type_affinity or "any", key, "not null" * column.not_null)
    return " ".join(filter(None, words))
