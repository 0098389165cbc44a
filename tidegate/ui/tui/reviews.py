"""The list of schema reviews, and one review with its decision."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.text import Text
from textual.binding import Binding, BindingType

from tidegate.answers import Page, parse
from tidegate.client import Client
from tidegate.reviews.models import ColumnView, MappingView, ReviewDetail, ReviewView
from tidegate.terminal import counted
from tidegate.ui import wording
from tidegate.ui.tui import look
from tidegate.ui.tui.dialogs import Confirm
from tidegate.ui.tui.listing import Listing, next_choice
from tidegate.ui.tui.mapping import Edits, IndexChooser, MappingEditor
from tidegate.ui.tui.pages import Column
from tidegate.ui.tui.view import Detail


class ReviewScreen(Detail[ReviewDetail]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "approve", "Approve"),
        Binding("r", "reject", "Reject"),
        Binding("e", "edit", "Edit"),
        Binding("f", "follow_renames", "Follow renames"),
        Binding("n", "keep_apart", "Not renamed"),
        Binding("i", "choose_indexes", "Indexes"),
        Binding("u", "undo", "Undo edits"),
    ]

    def __init__(self, client: Client, review_id: int) -> None:
        super().__init__(client, f"/schema-reviews/{review_id}")
        self._edits = Edits()

    def fetch_subject(self) -> ReviewDetail:
        if edits := self._edits:
            return parse(ReviewDetail, self.client.post(f"{self.path}/preview", edits.body()))
        return parse(ReviewDetail, self.client.get(self.path))

    def display_answer(self, answer: ReviewDetail) -> None:
        applied = answer.proposal == answer.mapping and not answer.ddl
        if self._edits and applied:
            self._edits = Edits()
        super().display_answer(answer)

    def caption(self, review: ReviewDetail) -> Text:
        name = look.line(f"Review {review.id}: {review.source}/{review.source_table}", "bold")
        edited = Text("edited" if self._edits else "", look.ACCENT)
        return Text("  ").join(
            [name, look.states(review.status), look.states(review.classification), edited]
        )

    def content(self, review: ReviewDetail) -> RenderableType:
        return Group(*_sections(review, edited=bool(self._edits)))

    def available_actions(self, review: ReviewDetail) -> dict[str, bool]:
        undecided = review.status != "approved" or bool(self._edits)
        offered = wording.review_offers(review, self.may("manage"))
        return {
            "approve": undecided and "approve" in offered,
            "reject": "reject" in offered,
            "edit": True,
            "follow_renames": bool(review.open_renames),
            "keep_apart": bool(review.open_renames and review.obstacles),
            "choose_indexes": any(not each.exists for each in review.offered_indexes),
            "undo": bool(self._edits),
        }

    def action_edit(self) -> None:
        self.app.push_screen(MappingEditor(self.subject, self._edits, self._preview))

    def action_follow_renames(self) -> None:
        edits = self._edits
        for rename in self.subject.open_renames:
            edits = edits.with_column(rename.column, name=rename.mirror_column)
        self._preview(edits)

    def action_keep_apart(self) -> None:
        edits = self._edits
        for rename in self.subject.open_renames:
            edits = edits.with_column(rename.column, ignore=False)
        self._preview(edits)

    def action_choose_indexes(self) -> None:
        def chosen(names: tuple[str, ...]) -> None:
            self._preview(replace(self._edits, indexes=names))

        self.app.push_screen(IndexChooser(self.subject.offered_indexes, chosen))

    def action_undo(self) -> None:
        self._preview(Edits())

    def _preview(self, edits: Edits) -> None:
        """Show what these edits would do. Until that is on the screen, they cannot be approved."""
        self._edits = edits
        self._available = self._available - {"approve"} | {"undo"}
        self.refresh_bindings()
        self.reload()

    def action_approve(self) -> None:
        # The version is the one on the screen, so the API refuses if another has decided since.
        seen = {"action_version": self.subject.action_version, **self._edits.body()}
        question = (
            f"Approve it as {'edited' if self._edits else 'proposed'}? {_waiting(self.subject)}."
        )
        if warnings := self.subject.warnings:
            question += f" Mind {counted(len(warnings), 'warning')}: {warnings[0]}."

        def approve(_: str | None) -> None:
            self.act(f"{self.path}/approve", seen, lambda _: "Approved")

        self.app.push_screen(Confirm(question, "Approve", approve))

    def action_reject(self) -> None:
        seen = {"action_version": self.subject.action_version}
        question = f"Reject it? {wording.rejecting(self.subject)}"

        def reject(reason: str | None) -> None:
            self.act(f"{self.path}/reject", seen | {"reason": reason}, lambda _: "Rejected")

        self.app.push_screen(Confirm(question, "Reject", reject, with_reason=True))


def _waiting(review: ReviewDetail) -> str:
    return f"Waiting: {wording.waiting(review)}"


def _sections(review: ReviewDetail, *, edited: bool) -> Iterator[RenderableType]:
    if review.device_count:
        yield look.line(f"{_waiting(review)} ({', '.join(review.devices_waiting)})", width=150)
    if review.decided_at:
        decision = f"{review.status.title()} by {review.decided_by}"
        reason = f": {review.reason}" if review.reason else ""
        yield look.lines(f"{decision} {wording.ago(review.decided_at)}{reason}")
    yield from (look.lines(each, look.WARN) for each in wording.questions(review))
    yield from (look.lines(f"It would be refused: {each}", look.BAD) for each in review.obstacles)
    for rename in review.open_renames:
        yield look.lines(f"{rename.column} looks like {rename.was}, renamed", look.ACCENT)
    yield from (look.lines(warning, look.WARN) for warning in review.warnings)
    base = review.compared_with
    mapping = review.proposal if edited or review.questions else review.mapping or review.proposal
    yield look.heading(f"Columns, against review {base}" if base else "Columns of a new table")
    yield look.grid(_diff(review, mapping))
    if review.misfits:
        yield look.heading("Values that do not fit")
        yield from (look.lines(str(each), look.WARN) for each in review.misfits)
    if review.offers:
        yield look.heading("Other types that the values allow (e, then o)")
        yield from (look.lines(str(each)) for each in review.offers)
    if review.partition:
        yield look.lines(f"Partitioned {review.partition}")
    if review.offered_indexes:
        yield look.heading("The device's key and indexes")
        yield from (look.lines(str(each)) for each in review.offered_indexes)
    if review.notes:
        yield look.heading("Notes")
        yield from (look.lines(note, look.WARN) for note in review.notes)
    if review.status != "approved" or edited:
        if touched := [*review.views, *review.indexes]:
            yield look.heading("Views and indexes")
            yield from (look.lines(f"{e.kind} {e.name}: {e.outcome}") for e in touched)
        if review.ddl:
            yield look.heading("Approving it runs")
            yield look.lines("\n".join(review.ddl))


def _diff(review: ReviewDetail, mapping: MappingView | None) -> Iterator[tuple[Text, ...]]:
    """Every column, the changes first, with a sample and what it becomes in the mirror."""
    diff, samples = review.diff, review.sample_rows
    targets = dict.fromkeys(mapping.ignored, "ignored") if mapping else {}
    for column in mapping.columns if mapping else ():
        renamed = f" as {column.name}" if column.name != column.source else ""
        targets[column.source] = column.described_type + renamed

    def row(sign: str, colour: str, column: ColumnView, before: str = "") -> tuple[Text, ...]:
        name = column.name
        sample = next((each[name] for each in samples if each.get(name) is not None), "")
        texts = (f"{sign} {name}", before + wording.declared(column), targets.get(name, ""))
        return *(look.line(text, colour) for text in texts), look.line(sample, look.QUIET, 24)

    yield tuple(Text(title, look.QUIET) for title in ("  Name", "Device", "Mirror", "Sample"))
    yield from (row("-", look.BAD, column) for column in diff.removed)
    for change in diff.changed:
        yield row("~", look.WARN, change.after, f"{wording.declared(change.before)} → ")
    yield from (row("+", look.GOOD, column) for column in diff.added)
    touched = {column.name for column in (*diff.added, *(c.after for c in diff.changed))}
    yield from (row(" ", "", each) for each in review.columns if each.name not in touched)


_STATUSES = ("queued", "rejected", "approved")

_COLUMNS: Sequence[Column[ReviewView]] = (
    Column("Id", lambda review: Text(str(review.id), look.QUIET), right=True),
    Column("Source", lambda review: look.line(review.source), elastic=True),
    Column("Table", lambda review: look.line(review.source_table), elastic=True),
    Column("Change", lambda review: look.states(review.classification)),
    Column("Devices", lambda review: look.number(review.device_count), right=True),
    Column("Staged", lambda review: look.number(review.waiting_rows), right=True),
    Column("Queued", lambda review: Text(wording.ago(review.created_at)), right=True, needs=100),
    Column("Decided by", lambda r: look.line(r.decided_by or ""), elastic=True, needs=120),
)


class ReviewList(Listing[ReviewView, Page[ReviewView]]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s", "next_status", "Status")]

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._status = _STATUSES[0]

    def fetch(self) -> Page[ReviewView]:
        page = self.client.get("/schema-reviews", status=self._status, **self.pages.paging)
        return parse(Page[ReviewView], page)

    def key_of(self, item: ReviewView) -> int:
        return item.id

    def caption(self, page: Page[ReviewView]) -> str:
        return f"{self._status.title()} schema reviews"

    def columns(self, page: Page[ReviewView]) -> Sequence[Column[ReviewView]]:
        return _COLUMNS

    def open(self, item: ReviewView) -> None:
        self.app.push_screen(ReviewScreen(self.client, item.id))

    def action_next_status(self) -> None:
        self._status = next_choice(_STATUSES, self._status)
        self.start_over()
