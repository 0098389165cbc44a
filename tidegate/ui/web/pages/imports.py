"""Importing a CSV file of devices: the upload, its preview, and the import."""

import csv
import io
from collections import Counter
from typing import NamedTuple

import msgspec
from fastapi import APIRouter, Response

from tidegate.api.auth import Caller, Manager
from tidegate.api.context import App, Context, Db
from tidegate.api.problems import explain_error
from tidegate.db.connections import Connection
from tidegate.errors import Conflict, NotFound
from tidegate.fleet.models import ImportedDevice
from tidegate.fleet.service import WantedDevice, import_devices
from tidegate.fleet.store import find_by_names
from tidegate.sources.service import Provisioning
from tidegate.sources.store import get_source, view_sources
from tidegate.ui.device_csv import CREDENTIALS, BadFile, DeviceRow, read_devices
from tidegate.ui.web.forms import CHANGED, Form, WrongFields
from tidegate.ui.web.submissions import OwnResults, ResultId, recall
from tidegate.ui.web.visit import SignedIn

router = APIRouter(prefix="/imports")

_ENCODINGS = {"utf-8-sig": "UTF-8", "cp1252": "Windows-1252", "utf-16": "UTF-16"}
_UPLOAD = "upload.json"
_DEVICES_AT_ONCE, _LISTED = 250, 100


class _Upload(msgspec.Struct):
    source: str
    rows: list[DeviceRow]
    with_accounts: bool
    reissue: bool


class _Change(NamedTuple):
    line: int
    name: str
    outcome: str
    reason: str | None
    labels: list[tuple[str, str | None, str | None]]
    """Each that changes, with its old and its new value."""


@router.get("")
def show_upload(visit: SignedIn, caller: Manager, connection: Db) -> Response:
    sources = view_sources(connection, caller.narrow(None))
    return visit.render("import", sources=sources, encodings=list(_ENCODINGS.items()))


@router.post("")
def upload(visit: SignedIn, caller: Manager, connection: Db, form: Form) -> Response:
    raw, encoding = form.take_file("file"), form.get("encoding", "")
    caller.require(source := form.get("source", ""))
    get_source(connection, source)
    with_accounts, reissue = form.get("accounts") != "enrolment", "reissue" in form
    if encoding not in _ENCODINGS:
        raise WrongFields({"encoding": "choose one of these"})
    if reissue and not with_accounts:
        raise WrongFields({"reissue": "units that enrol are given no passwords"})
    try:
        rows = read_devices(raw.decode(encoding))
    except UnicodeError:
        said = f"the file is not {_ENCODINGS[encoding]}. Choose its encoding, and the file again"
        raise WrongFields({"encoding": said}) from None
    except BadFile as error:
        raise WrongFields({"file": "\n".join(error.args)}) from None
    text = msgspec.json.encode(_Upload(source, rows, with_accounts, reissue)).decode()
    return visit.keep((_UPLOAD, text), under="/imports")


@router.get("/{id}")
def show_preview(
    visit: SignedIn,
    caller: Manager,
    id: ResultId,
    results: OwnResults,
    connection: Db,
    context: App,
) -> Response:
    sent = _recall(caller, results, id)
    changes = _plan(_provisioning(context, connection, caller), sent, sent.rows)
    listed = [each for each in changes if each.outcome != "unchanged"]
    listed.sort(
        key=lambda each: ("refused", "reissued", "relabelled", "created").index(each.outcome)
    )
    return visit.render(
        "import_preview",
        upload=sent,
        changes=changes,
        counts=Counter(each.outcome for each in changes),
        listed=listed[:_LISTED],
        more=len(listed[_LISTED:]),
    )


@router.post("/{id}")
def carry_out(
    visit: SignedIn,
    caller: Manager,
    id: ResultId,
    results: OwnResults,
    connection: Db,
    context: App,
    form: Form,
) -> Response:
    sent, provisioning = _recall(caller, results, id), _provisioning(context, connection, caller)
    form.expect(previewed := _plan(provisioning, sent, sent.rows))
    if refused := next((each for each in previewed if each.reason), None):
        raise Conflict(f"line {refused.line}: {refused.reason}")
    done: list[ImportedDevice] = []
    stopped = None
    try:
        for start in range(0, len(sent.rows), _DEVICES_AT_ONCE):
            part = slice(start, start + _DEVICES_AT_ONCE)
            with provisioning.locked_source(sent.source):
                if _plan(provisioning, sent, sent.rows[part]) != previewed[part]:
                    raise Conflict(CHANGED)
                imported = _import(provisioning, sent, sent.rows[part], dry_run=False)
            done += imported
    except Exception as error:
        if not done:
            raise
        _, stopped = explain_error(visit.request, error)  # The passwords so far must not be lost.
    return visit.result(
        "import_done",
        file=_credentials(sent.source, done),
        upload=sent,
        counts=Counter(each.outcome for each in done),
        passwords=sum(each.password is not None for each in done),
        stopped=stopped,
    )


def _provisioning(context: Context, connection: Connection, caller: Caller) -> Provisioning:
    return Provisioning(context.settings, context.broker, connection, caller.name)


def _recall(caller: Caller, results: OwnResults, id: str) -> _Upload:
    name, text = recall(results, id).file or ("", "")
    if name != _UPLOAD:
        raise NotFound("this is not an uploaded file")
    sent = msgspec.json.decode(text, type=_Upload)
    caller.require(sent.source)
    return sent


def _import(
    provisioning: Provisioning, sent: _Upload, rows: list[DeviceRow], *, dry_run: bool
) -> list[ImportedDevice]:
    wanted = [WantedDevice(row.name, row.labels, sent.reissue) for row in rows]
    return import_devices(
        provisioning, sent.source, wanted, with_accounts=sent.with_accounts, dry_run=dry_run
    )


def _plan(provisioning: Provisioning, sent: _Upload, rows: list[DeviceRow]) -> list[_Change]:
    with provisioning.locked_source(sent.source) as source:
        planned = _import(provisioning, sent, rows, dry_run=True)
        found = find_by_names(provisioning.connection, source, [row.name for row in rows])
    known, changes = {each.name: each.labels for each in found}, []
    for row, each in zip(rows, planned, strict=True):
        old = known.get(row.name, {})
        labels = [(k, old.get(k), new) for k, new in row.labels.items() if old.get(k) != new]
        changes.append(_Change(row.line, row.name, each.outcome, each.reason, labels))
    return changes


def _credentials(source: str, done: list[ImportedDevice]) -> tuple[str, str] | None:
    rows = [(e.name, f"{source}/{e.name}", e.username, e.password) for e in done if e.password]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([CREDENTIALS, *rows])
    return (f"{source}-credentials.csv", text.getvalue()) if rows else None
