"""`tidegate publications`: Postgres tables that devices receive."""

from typing import TYPE_CHECKING, Annotated

import typer

from tidegate.answers import Json, parse, parse_each
from tidegate.publications.models import Delivery, PublicationView, ReleaseView
from tidegate.publications.waiting import WAITING
from tidegate.terminal import counted
from tidegate.ui.cli import output
from tidegate.ui.cli.output import Columns, ago
from tidegate.ui.cli.parameters import (
    AsJson,
    Limit,
    Source,
    WithLabels,
    Yes,
    checked_name,
    page_size,
    source_path,
)
from tidegate.ui.cli.session import confirm, connect, fail
from tidegate.ui.progress import release_name
from tidegate.wire.settings import LEFT_OUT

if TYPE_CHECKING:
    from tidegate.client import Client

app = typer.Typer(help="Postgres tables that devices receive.")

Publication = Annotated[str, typer.Argument(metavar="SOURCE/PUBLICATION")]

_TABLE_FORM = (
    "SCHEMA.TABLE[,to=NAME],key=COLUMN[+COLUMN][,label=KEY][,column=COLUMN][,device=COLUMN]"
)
_TABLE_HELP = (
    "A table or view and its options, as in shop.price_list,to=prices,key=sku,label=site."
    " Join a key's columns with +. label=KEY sends a device the rows whose column KEY, or"
    " column=COLUMN, equals its label. device=COLUMN compares with its name. May repeat."
)
_SHOWN_RELEASES = 5

_COLUMNS: Columns[PublicationView] = {
    "Name": lambda each: f"{each.source}/{each.name}",
    "Tables": lambda each: [table["to"] for table in each.tables],
    "Release": lambda each: each.release,
    "Latest": lambda each: release_name(each.releases[0]) if each.releases else None,
    "Devices": lambda each: [f"{n:,} {state}" for state, n in sorted(each.devices.items())],
    "Note": lambda each: each.error or WAITING.get(each.waiting or ""),
}
_RELEASES: Columns[ReleaseView] = {
    "Release": release_name,
    "Rows": lambda each: sum(each.rows.values()),
    "By": lambda each: each.created_by,
    "Made": lambda each: ago(each.created_at),
}
_DELIVERIES: Columns[Delivery] = {
    "Device": lambda each: each.device,
    "State": lambda each: each.state,
    "Wanted": lambda each: each.wanted_release,
    "Applied": lambda each: each.applied_release,
    "Error": lambda each: each.error,
}


@app.command()
def create(
    publication: Publication,
    tables: Annotated[list[str], typer.Option("--table", metavar="TABLE", help=_TABLE_HELP)],
    release: Annotated[
        str, typer.Option(metavar="auto|manual", help="Release each change, or on command.")
    ] = "auto",
    halt_percent: Annotated[
        int | None, typer.Option(help="Halt a release that fails on this share of its devices.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Publish tables or views to a source's devices."""
    collection, _, name = _path(publication).rpartition("/")
    body: Json = {"name": name, "release": release, "tables": list(map(_parse_table, tables))}
    if halt_percent is not None:
        body["halt_percent"] = halt_percent
    _post(collection, body, as_json)


@app.command("list")
def list_publications(source: Source, as_json: AsJson = False) -> None:
    """List a source's publications."""
    with connect() as api:
        found = parse_each(PublicationView, api.get(f"{source_path(source)}/publications")["items"])
        output.print_list(found, as_json, _COLUMNS, "publications")


@app.command()
def status(
    publication: Publication,
    state: Annotated[str | None, typer.Option(help="Only the devices in this state.")] = None,
    labels: WithLabels = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """Show a publication's releases, and where each device stands."""
    path = _path(publication)
    with connect() as api:
        found = parse(PublicationView, api.get(path))
        listed = api.items(f"{path}/devices", limit=page_size(limit), state=state, label=labels)
        deliveries = output.limited(parse_each(Delivery, listed), limit)
    if as_json:
        output.print_json(found.raw | {"deliveries": deliveries})
        return
    output.print_fields(found, _COLUMNS)
    if found.releases:
        output.say()
        output.print_items(found.releases[:_SHOWN_RELEASES], _RELEASES)
    if deliveries:
        output.say()
        output.print_items(deliveries, _DELIVERIES)


@app.command("release")
def release_publication(
    publication: Publication,
    labels: WithLabels = None,
    percent: Annotated[float | None, typer.Option(help="Only this share of the devices.")] = None,
    as_json: AsJson = False,
) -> None:
    """Release the tables as they are now. With --label or --percent, only to canaries."""
    _post(f"{_path(publication)}/release", {"labels": labels or [], "percent": percent}, as_json)


@app.command()
def promote(
    publication: Publication,
    force: Annotated[bool, typer.Option("--force", help="Also if it is halted.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give the canaries' release to all devices."""
    _post(f"{_path(publication)}/promote", {"force": force}, as_json)


@app.command()
def rollback(
    publication: Publication,
    to: Annotated[
        int | None, typer.Option(metavar="RELEASE", help="By default, the one before the latest.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a new release for all devices, with an earlier one's content."""
    _post(f"{_path(publication)}/rollback", {"to": to}, as_json)


@app.command()
def forget(
    publication: Publication,
    tables: Annotated[
        list[str] | None,
        typer.Option("--table", help="Only this one, by its name on devices. May repeat."),
    ] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Take rows that were deleted or changed out of all releases, so that none is sent again."""
    path, which = _path(publication), ", ".join(tables or ["all tables"])
    confirm(f"give every release of {publication} the present rows of {which}", yes)
    _post(f"{path}/forget", {"tables": tables or []}, as_json)


@app.command()
def delete(publication: Publication, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete a publication and its releases. Devices keep their tables as they are."""
    path = _path(publication)
    with connect() as api:
        found = parse(PublicationView, api.get(path))
        confirm(f"delete {publication} and its releases", yes)
        api.delete(path)
    output.report(found, as_json, f"Deleted {publication}. Devices keep their tables.")


def state_comments(api: "Client", document: Json) -> str:
    """Say where each device stands with a configuration's publications, as comments of TOML."""
    lines = []
    for source in document.get("sources", ()):
        found = api.get(f"{source_path(source)}/publications")["items"]
        for each in (each for each in found if each["name"] != LEFT_OUT):
            lines.append(f"The publication {source}/{each['name']}:")
            listed = api.items(f"{source_path(source)}/publications/{each['name']}/devices")
            lines += sorted(
                f"  {one.device}: {one.state}, wants release {one.wanted_release or 'none'},"
                f" has {one.applied_release or 'none'}"
                for one in parse_each(Delivery, listed)
            )
    head = "\n# Where devices stood at the export. `config plan` and `config apply` ignore this.\n"
    return head + "".join(f"# {line}\n" for line in lines) if lines else ""


def _post(path: str, body: Json, as_json: bool) -> None:
    with connect() as api:
        found = parse(PublicationView, api.post(path, body, patient=True))
    sentence = "has no release yet"
    if found.releases:
        rows = counted(sum(found.releases[0].rows.values()), "row")
        sentence = f"is at release {release_name(found.releases[0])}, with {rows}"
    note = f" Note: {WAITING.get(found.waiting)}." if found.waiting else ""
    output.report(found, as_json, f"{found.source}/{found.name} {sentence}.{note}")


def _path(publication: str) -> str:
    if publication.count("/") != 1:
        fail(f"{publication!r} is not SOURCE/PUBLICATION")
    source, name = publication.split("/")
    return f"{source_path(source)}/publications/{checked_name(name)}"


def _parse_table(text: str) -> Json:
    relation, *pairs = text.split(",")
    options = {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
    chooser = options.keys() - {"to", "key"}
    is_known = chooser in (set(), {"label"}, {"label", "column"}, {"device"})
    if not (is_known and "key" in options and len(options) == len(pairs) and all(options.values())):
        fail(f"{text!r} is not {_TABLE_FORM}")
    table: Json = {"from": relation, "to": options.get("to"), "key": options["key"].split("+")}
    if label := options.get("label"):
        table["filter"] = {"column": options.get("column", label), "label": label}
    elif column := options.get("device"):
        table["filter"] = {"column": column, "device": True}
    return table
