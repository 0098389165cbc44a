"""The list of devices, and one device with its diagnosis."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from rich.console import Group, RenderableType
from rich.text import Text
from textual.binding import Binding, BindingType

from tidegate.answers import Json, parse
from tidegate.client import Client
from tidegate.diagnosis.models import Diagnosis, Health
from tidegate.fleet.models import DevicePage, DeviceView
from tidegate.terminal import counted, size
from tidegate.ui import progress, wording
from tidegate.ui.tui import look
from tidegate.ui.tui.lineages import LineageList
from tidegate.ui.tui.listing import Listing, next_choice
from tidegate.ui.tui.pages import Column
from tidegate.ui.tui.view import Detail

_SORTS = {
    "health": "worst first",
    "name": "by name",
    "last_seen": "longest silent first",
    "-backlog": "largest backlog first",
    "-bytes": "most bytes first",
}


def _complete(device: DeviceView) -> Text:
    is_seen = device.last_seen_at is not None
    return look.said(progress.completeness(device.complete_through, is_seen=is_seen))


_COLUMNS: Sequence[Column[DeviceView]] = (
    Column("Device", lambda each: look.line(each.root_topic), elastic=True),
    Column("Health", lambda each: look.states(wording.device_state(each))),
    Column("Cause", lambda each: look.line(" ".join(each.causes)), elastic=True),
    Column("Last seen", lambda each: Text(wording.ago(each.last_seen_at)), right=True),
    Column("Complete through", _complete, right=True, needs=100),
    Column("Backlog", lambda each: look.number(each.backlog), right=True),
    Column("This month", lambda each: Text(size(each.bytes_this_month)), right=True, needs=120),
    Column("Agent", lambda each: look.line(each.agent_version or ""), elastic=True, needs=130),
    Column("Labels", lambda each: look.line(", ".join(each.label_texts)), elastic=True, needs=140),
)


class DeviceList(Listing[DeviceView, DevicePage]):
    PROMPT = "any part of a name or a label's value, or KEY=VALUE"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "next_health", "Health"),
        Binding("o", "next_order", "Order"),
    ]

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._health: str | None = None
        self._sort = next(iter(_SORTS))

    def fetch(self) -> DevicePage:
        key, _, value = self.search.partition("=")
        wanted: Json = {"label": self.search} if key and value else {"search": key or None}
        wanted |= {"health": self._health, "sort": self._sort}
        return parse(DevicePage, self.client.get("/devices", **wanted, **self.pages.paging))

    def key_of(self, item: DeviceView) -> str:
        return item.root_topic

    def caption(self, page: DevicePage) -> str:
        health = f" ({self._health})" if self._health else ""
        return f"{counted(page.total, 'device')}{health}, {_SORTS[self._sort]}"

    def columns(self, page: DevicePage) -> Sequence[Column[DeviceView]]:
        return _COLUMNS

    def open(self, item: DeviceView) -> None:
        self.app.push_screen(DeviceDetail(self.client, item.source, item.name))

    def action_next_health(self) -> None:
        self._health = next_choice([None, *(each.value for each in Health)], self._health)
        self.start_over()

    def action_next_order(self) -> None:
        self._sort = next_choice(list(_SORTS), self._sort)
        self.start_over()


class _Diagnosed(NamedTuple):
    device: DeviceView
    diagnosis: Diagnosis


class DeviceDetail(Detail[_Diagnosed]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("l", "lineages", "Lineages")]

    def __init__(self, client: Client, source: str, name: str) -> None:
        super().__init__(client, f"/sources/{source}/devices/{name}")

    def fetch_subject(self) -> _Diagnosed:
        device, why = self.client.get(self.path), self.client.get(f"{self.path}/why")
        return _Diagnosed(parse(DeviceView, device), parse(Diagnosis, why))

    def caption(self, subject: _Diagnosed, /) -> Text:
        device = subject.device
        state = look.states(wording.device_state(device))
        return Text.assemble(look.line(device.root_topic, "bold"), "  ", state)

    def content(self, subject: _Diagnosed, /) -> RenderableType:
        device, diagnosis = subject
        facts: dict[str, Text | str] = {
            "Complete through": _complete(device),
            "Last seen": wording.ago(device.last_seen_at),
            "Agent": device.agent_version or "unknown",
            "This month": size(device.bytes_this_month),
            "Labels": ", ".join(device.label_texts) or "none",
        }
        parts: list[RenderableType] = [look.facts(facts.items())]
        sections = [("The device", diagnosis.findings)] if diagnosis.findings else []
        for title, findings in sections + [(t.source_table, t.findings) for t in diagnosis.tables]:
            parts.append(Text("\n") + look.line(title, f"bold {look.ACCENT}"))
            parts += map(look.finding, findings)
        return Group(*parts)

    def available_actions(self, subject: _Diagnosed, /) -> dict[str, bool]:
        return {"lineages": any(table.lineage_id for table in subject.diagnosis.tables)}

    def action_lineages(self) -> None:
        device = self.subject.device
        self.app.push_screen(LineageList(self.client, device.source, device.name))
