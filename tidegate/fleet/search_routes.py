"""Routes that find devices across the fleet, and import them."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from tidegate.api.auth import Reader
from tidegate.api.context import App, Db
from tidegate.api.fields import Body, LabelPatch, Moment, Name, Selector, Text
from tidegate.api.paging import Page, Paging
from tidegate.diagnosis.rules.facts import Cause
from tidegate.fleet import store as devices
from tidegate.fleet.health import DeviceFilter, Health, find_devices
from tidegate.fleet.rules import label_changes, parse_selector
from tidegate.fleet.service import ImportedDevice, WantedDevice, import_devices
from tidegate.fleet.views import DeviceView, view_devices
from tidegate.sources.routes import Deleted, SourceProvisioning

router = APIRouter(tags=["devices"])

_Amount = Annotated[int | None, Query(ge=0, le=2**53)]
_SORT = (
    "`created`, `name`, `health` (worst first), `last_seen`, `backlog`, `agent_version`, `bytes` or"
    " `label:KEY`. A leading `-` reverses it"
)


class DevicePage(Page[DeviceView]):
    total: int = Field(description="How many pass the filters, on all pages")


class DeviceToImport(Body):
    name: Name
    labels: LabelPatch = Field(default_factory=dict)
    reissue: bool = Field(
        default=False, description="Issue a new password if it was imported and never seen"
    )


class Import(Body):
    devices: Annotated[list[DeviceToImport], Field(max_length=1000)]
    with_accounts: bool = Field(default=True, description="False leaves that to enrolment")
    dry_run: bool = False


class ImportResult(BaseModel):
    devices: list[ImportedDevice]


@router.get("/devices")
def search_devices(
    caller: Reader,
    connection: Db,
    context: App,
    paging: Paging,
    source: Name | None = None,
    health: Annotated[list[Health] | None, Query(description="Any of these")] = None,
    label: Selector = None,
    search: Annotated[Text | None, Query(description="In the name or a label, any case")] = None,
    cause: Cause | None = None,
    agent_version: Text | None = None,
    seen_before: Moment | None = None,
    seen_after: Moment | None = None,
    min_backlog: _Amount = None,
    min_bytes: _Amount = None,
    sort: Annotated[Text, Query(description=_SORT)] = "created",
    deleted: Deleted = False,
    connected: Annotated[bool, Query(description="Ask the broker which are connected")] = False,
) -> DevicePage:
    """Find devices in all the sources that the token covers. A cursor is a count of devices."""
    wanted = DeviceFilter(
        source=caller.narrow(source),
        labels=parse_selector(label or ()),
        search=search,
        health=health,
        cause=cause,
        agent_version=agent_version,
        seen_before=seen_before,
        seen_after=seen_after,
        min_backlog=min_backlog,
        min_bytes=min_bytes,
        deleted=deleted,
    )
    total, ids = find_devices(connection, wanted, sort, paging.after, paging.limit)
    listed, end = devices.find_by_ids(connection, ids), paging.after + paging.limit
    items = view_devices(connection, listed, context.broker if connected else None)
    return DevicePage(items=items, next=str(end) if end < total else None, total=total)


@router.post("/sources/{source}/device-imports")
def import_source_devices(
    source: Name, body: Import, provisioning: SourceProvisioning
) -> ImportResult:
    """Add the devices that are new, and set the labels of all. If one is refused, none changes."""
    wanted = [WantedDevice(d.name, label_changes(d.labels), d.reissue) for d in body.devices]
    done = import_devices(
        provisioning, source, wanted, with_accounts=body.with_accounts, dry_run=body.dry_run
    )
    return ImportResult(devices=done)
