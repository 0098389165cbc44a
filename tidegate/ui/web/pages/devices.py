"""The list of devices, one device, and adding one."""

from fastapi import APIRouter, Response

from tidegate.api.auth import Manager, Watcher
from tidegate.api.context import App, Db
from tidegate.api.fields import Name
from tidegate.api.paging import Paging
from tidegate.diagnosis.models import Health
from tidegate.diagnosis.service import diagnose_device
from tidegate.fleet.health import WORST_FIRST
from tidegate.fleet.rules import label_key, label_value
from tidegate.fleet.service import label_device
from tidegate.fleet.store import get_device
from tidegate.fleet.views import NewDevice, Sort, WantedDevices, device_page, view_devices
from tidegate.lineages.store import LineageFilter, all_lineages
from tidegate.lineages.views import view_lineages
from tidegate.sources.service import Provisioning
from tidegate.sources.store import view_sources
from tidegate.sources.views import SourceProvisioning, WatchedSource
from tidegate.ui.web.forms import Form, blame
from tidegate.ui.web.pages.accounts import account_offers, show_password
from tidegate.ui.web.visit import SignedIn

router = APIRouter(prefix="/devices")


@router.get("")
def list_devices(
    visit: SignedIn,
    caller: Watcher,
    connection: Db,
    wanted: WantedDevices,
    paging: Paging,
    sort: Sort = "name",
) -> Response:
    page = device_page(connection, wanted, paging, sort)
    sources = view_sources(connection, caller.narrow(None))
    return visit.render("devices", page=page, sources=sources, healths=Health, causes=WORST_FIRST)


@router.get("/new")
def show_new_device(visit: SignedIn, caller: Manager, connection: Db) -> Response:
    sources = view_sources(connection, caller.narrow(None))
    return visit.render("device_new", sources=sources)


@router.post("/new")
def add_device(
    visit: SignedIn, caller: Manager, connection: Db, context: App, form: Form
) -> Response:
    caller.require(source := form.get("source", ""))
    provisioning = Provisioning(context.settings, context.broker, connection, caller.name)
    with blame("name"):
        made = provisioning.create_device(source, form.body(NewDevice).name)
    return show_password(visit, provisioning, *made)


@router.get("/{source}/{device}")
def show_device(
    visit: SignedIn, found: WatchedSource, device: Name, connection: Db, context: App
) -> Response:
    lineages = list(all_lineages(connection, LineageFilter(found.name, device)))
    diagnosis = diagnose_device(connection, found, device, context.broker)
    of_tables = [(table, each) for table in diagnosis.tables for each in table.findings]
    return visit.render(
        "device",
        device=view_devices(connection, [get_device(connection, found, device)], context.broker)[0],
        diagnosis=diagnosis,
        offers=account_offers(get_device(connection, found, device)) if context.broker else {},
        table_findings=sorted(of_tables, key=lambda pair: not pair[1].problem),
        lineages=view_lineages(connection, lineages),
    )


@router.post("/{source}/{device}/labels")
def change_label(
    visit: SignedIn, source: Name, device: Name, provisioning: SourceProvisioning, form: Form
) -> Response:
    """Set a label, or remove one that still has the value that the operator saw."""
    with blame("key"):
        key = label_key(form.get("key", ""))
    with blame("value"):
        value = label_value(form.get("value", "")) or None
    with provisioning.locked_source(source) as found:
        labels = get_device(provisioning.connection, found, device).labels
        if value is None:
            form.expect(labels.get(key))
        elif labels.get(key, value) != value:
            asked = [f"The label {key} is {labels[key]} now."]
            form.confirm(asked, "Replace it", about=[key, labels[key]])
        label_device(provisioning, source, device, {key: value})
    return visit.done(f"Set the label {key}." if value else f"Removed the label {key}.")
