"""The list of lineages, and one lineage with its holds, controls and actions."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from rich.console import Group, RenderableType
from rich.text import Text
from textual.binding import Binding, BindingType

from tidegate.answers import Json, Page, parse
from tidegate.client import Client
from tidegate.diagnosis.models import Diagnosis, Finding
from tidegate.holds.models import SentControl
from tidegate.lineages.models import Action, LineageView
from tidegate.lineages.rules.state import Hold
from tidegate.terminal import counted, size
from tidegate.ui import progress, rights, wording
from tidegate.ui.tui import look
from tidegate.ui.tui.dialogs import Confirm
from tidegate.ui.tui.listing import Listing, next_choice
from tidegate.ui.tui.pages import Column
from tidegate.ui.tui.reviews import ReviewScreen
from tidegate.ui.tui.rows import MirrorRows, StagedRows
from tidegate.ui.tui.view import Detail

_CONTROLS_SHOWN = 5

_FILTERS: dict[str, Json] = {
    "Lineages": {},
    "Paused lineages": {"status": "paused"},
    **{f"Lineages held for {hold}": {"hold": hold.value} for hold in Hold},
    "Lineages with a gap": {"open_gaps": "true"},
    "Lineages with a materialization error": {"error": ""},
    "Active lineages": {"status": "active"},
}


class _Report(NamedTuple):
    lineage: LineageView
    findings: list[Finding]
    controls: list[SentControl]
    offers: wording.Offers


class LineageDetail(Detail[_Report]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("x", "reset", "Reset"),
        Binding("d", "staged", "Staged"),
        Binding("w", "mirrored", "Mirrored"),
        Binding("v", "review", "Review"),
        Binding("p", "pause", "Pause"),
        Binding("p", "resume", "Resume"),
        Binding("a", "acknowledge", "Acknowledge gaps"),
    ]

    def __init__(self, client: Client, lineage_id: int) -> None:
        super().__init__(client, f"/lineages/{lineage_id}")

    def fetch_subject(self) -> _Report:
        lineage = parse(LineageView, self.client.get(self.path))
        path = f"/sources/{lineage.source}/devices/{lineage.device}/why"
        why = parse(Diagnosis, self.client.get(path, source_table=lineage.source_table))
        findings = wording.all_findings(why)
        offers = rights.lineage_offers(lineage, findings, self.scope)
        own = {"source": lineage.source, "device": lineage.device, "lineage_id": lineage.id}
        controls = self.client.get("/controls", order="newest", limit=_CONTROLS_SHOWN, **own)
        return _Report(lineage, findings, parse(Page[SentControl], controls).items, offers)

    def caption(self, report: _Report) -> Text:
        lineage = report.lineage
        name = look.line(f"{lineage.source}/{lineage.device}/{lineage.source_table}", "bold", 700)
        return Text.assemble(
            name, "  ", look.states(*wording.lineage_states(lineage, report.findings))
        )

    def content(self, report: _Report) -> RenderableType:
        return Group(*_sections(report))

    def available_actions(self, report: _Report) -> dict[str, bool]:
        offered = report.offers.actions
        return {
            "reset": "reset-materialization" in offered,
            "staged": self.may("read"),
            "mirrored": self.may("read"),
            "review": self.may("read") and bool(report.lineage.awaited_reviews),
            "pause": "pause" in offered,
            "acknowledge": "acknowledge-gaps" in offered,
            "resume": "resume" in offered,
        }

    def action_reset(self) -> None:
        self._do("reset-materialization")

    def action_staged(self) -> None:
        self.app.push_screen(StagedRows(self.client, self.subject.lineage))

    def action_mirrored(self) -> None:
        self.app.push_screen(MirrorRows(self.client, self.subject.lineage))

    def action_review(self) -> None:
        self.app.push_screen(ReviewScreen(self.client, self.subject.lineage.awaited_reviews[0]))

    def action_pause(self) -> None:
        self._ask("pause")

    def action_resume(self) -> None:
        self._do("resume")

    def action_acknowledge(self) -> None:
        self._ask("acknowledge-gaps")

    def _ask(self, action: Action) -> None:
        def confirmed(reason: str | None) -> None:
            self._do(action, {"reason": reason})

        question = wording.explain(action, self.subject.lineage)
        label = wording.ACTIONS[action].label
        self.app.push_screen(Confirm(question, label, confirmed, with_reason=True))

    def _do(self, action: Action, body: Json | None = None) -> None:
        before = self.subject.lineage
        self.act(
            f"{self.path}/{action}",
            body,
            lambda answer: wording.done(action, before, parse(LineageView, answer)),
        )


def _sections(report: _Report) -> Iterator[RenderableType]:
    lineage = report.lineage
    if (error := lineage.materialization_last_error) is not None:
        failures = counted(lineage.materialization_failure_count, "failure")
        yield look.heading(f"Materialization error, {failures} in a row")
        yield look.lines(error, look.BAD)
        if "reset-materialization" in report.offers.actions:
            yield Text("Fix the cause, then press x to reset materialization.")
    if not report.offers.actions:
        yield look.line(report.offers.withheld, look.QUIET)
    yield look.heading("Why")
    yield from (look.finding(finding, error) for finding in report.findings)
    if lineage.hold_details:
        yield look.heading("Holds")
        yield look.grid(
            (
                look.states(h.hold),
                Text(wording.ago(h.since), look.QUIET),
                look.line(h.reason),
            )
            for h in lineage.hold_details
        )
    if closed := [gap for gap in lineage.gaps if gap.acknowledged_at]:
        yield look.heading("Acknowledged gaps")
        yield look.grid(
            (
                Text(wording.ago(gap.recorded_at), look.QUIET),
                look.line(gap.acknowledged_by),
                look.line(gap.detail),
            )
            for gap in closed
        )
    yield look.heading("Figures")
    yield look.facts(_figures(lineage))
    if report.controls:
        yield look.heading("Newest controls")
        yield look.grid(map(_control, report.controls))


def _figures(lineage: LineageView) -> Iterator[tuple[str, Text | str]]:
    rows = f"  {lineage.staged_rows:,} of {lineage.max_pending_rows:,}"
    yield "Staged rows", look.gauge(lineage.staged_rows / lineage.max_pending_rows, 20) + rows
    sizes = f"  {size(lineage.staged_bytes)} of {size(lineage.max_pending_bytes)}"
    yield "Staged bytes", look.gauge(lineage.staged_bytes / lineage.max_pending_bytes, 20) + sizes
    last = wording.ago(lineage.last_batch_at)
    yield "Watermark", f"{lineage.server_watermark:,}, last batch {last}"
    yield "Complete through", look.said(progress.completeness(lineage.complete_through))
    yield "Mirror table", look.line(", ".join(lineage.mirror_tables) or "none yet")
    protocol = "chained" if lineage.chained else "base protocol"
    generation = f", generation {lineage.generation}" if lineage.generation > 1 else ""
    yield "Lineage", f"{lineage.id}, {lineage.kind}, {protocol}{generation}"


def _control(control: SentControl) -> tuple[Text, ...]:
    return (
        Text(look.clock(control.created_at), look.QUIET),
        look.line(control.control_kind),
        Text(f"at watermark {control.server_watermark:,}"),
        look.line(wording.control_state(control), look.WARN if control.open else look.QUIET),
    )


_COLUMNS: Sequence[Column[LineageView]] = (
    Column("Source", lambda each: look.line(each.source), elastic=True),
    Column("Device", lambda each: look.line(each.device), elastic=True),
    Column("Table", lambda each: look.line(each.source_table), elastic=True),
    Column("State", lambda each: look.states(*wording.lineage_states(each)), elastic=True),
    Column("Staged", lambda each: look.number(each.staged_rows), right=True),
    Column("Size", lambda each: Text(size(each.staged_bytes)), right=True, needs=120),
    Column("Backlog", lambda each: look.gauge(each.share_of_cap, 6)),
    Column("Watermark", lambda each: look.number(each.server_watermark), right=True, needs=100),
    Column("Last batch", lambda each: Text(wording.ago(each.last_batch_at)), right=True, needs=110),
)


class LineageList(Listing[LineageView, Page[LineageView]]):
    PROMPT = "any part of source/device/table"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s", "next_filter", "State")]

    def __init__(
        self, client: Client, source: str | None = None, device: str | None = None
    ) -> None:
        super().__init__(client)
        self._source, self._device, self._wanted = source, device, next(iter(_FILTERS))

    def fetch(self) -> Page[LineageView]:
        wanted = _FILTERS[self._wanted] | {"source": self._source, "search": self.search or None}
        page = self.client.get("/lineages", device=self._device, **wanted, **self.pages.paging)
        return parse(Page[LineageView], page)

    def key_of(self, item: LineageView) -> int:
        return item.id

    def caption(self, page: Page[LineageView]) -> str:
        where = "/".join(filter(None, [self._source, self._device]))
        return f"{self._wanted} in {where}" if where else self._wanted

    def columns(self, page: Page[LineageView]) -> Sequence[Column[LineageView]]:
        return _COLUMNS[1:] if self._source else _COLUMNS

    def open(self, item: LineageView) -> None:
        self.app.push_screen(LineageDetail(self.client, item.id))

    def action_next_filter(self) -> None:
        self._wanted = next_choice(list(_FILTERS), self._wanted)
        self.start_over()
