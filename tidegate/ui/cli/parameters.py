"""Arguments and options that several commands take, and their completion in a shell."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

import typer

from tidegate.answers import M, parse_each
from tidegate.durations import parse_duration
from tidegate.fleet.models import DeviceView
from tidegate.sources import models
from tidegate.topics.mqtt import NAME_PATTERN
from tidegate.ui.cli.session import fail

_MAX_COMPLETIONS = 5000
_NAME = NAME_PATTERN.strip("^$")


def checked_name(name: str) -> str:
    """Return the name, or fail: it goes into a URL, where a `/` or a `?` has a meaning."""
    if not re.fullmatch(NAME_PATTERN, name):
        fail(f"{name!r} is not a name: use 1 to 63 letters, digits, - and _")
    return name


class DeviceName(NamedTuple):
    source: str
    device: str

    @classmethod
    def parse(cls, text: str) -> "DeviceName":
        if text.count("/") != 1:
            fail(f"{text!r} is not SOURCE/DEVICE")
        return cls(*map(checked_name, text.split("/")))

    @classmethod
    def with_table(cls, text: str, table: str | None) -> tuple["DeviceName", str | None]:
        """Parse a device and its table, which may follow a slash, as in a printed lineage."""
        parts = text.split("/", 2)
        if len(parts) == 3 and table is None:
            return cls.parse("/".join(parts[:2])), parts[2] or None
        return cls.parse(text), table

    def __str__(self) -> str:
        return "/".join(self)

    @property
    def path(self) -> str:
        return f"/sources/{self.source}/devices/{self.device}"


def source_path(source: str) -> str:
    return f"/sources/{checked_name(source)}"


def parse_pairs(texts: Iterable[str], form: str) -> dict[str, str]:
    """Parse NAME=VALUE texts. The last `=` counts, since a column's name may hold one."""
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.rpartition("=")
        if not (equals and value):
            fail(f"{text!r} is not {form}")
        if found.setdefault(name, value) != value:
            fail(f"{name!r} is given twice")
    return found


def parse_seconds(text: str) -> int:
    if (length := parse_duration(text)) is None:
        fail(f"{text!r} is not a length of time such as 90m, 12h or 30d")
    return int(length.total_seconds())


def parse_time(text: str) -> str:
    """A time as the API takes it, from ISO 8601 or from an age such as `90m`."""
    if (age := parse_duration(text)) is not None:
        return (datetime.now(UTC) - age).isoformat()
    try:
        return datetime.fromisoformat(text).isoformat()
    except ValueError:
        fail(f"{text!r} is neither an age such as 90m, nor a time such as 2030-01-31T08:00Z")


def _name_filter(context: typer.Context, name: str | None) -> str | None:
    if name is None or context.resilient_parsing:  # A shell is completing it.
        return name
    if re.fullmatch(f"{_NAME}/{_NAME}", name):
        fail("give the two apart: --source {} --device {}".format(*name.split("/")))
    return checked_name(name)


def _listed(model: type[M], path: str) -> list[M]:
    from tidegate.client import ApiError, Client

    try:
        with Client.find() as client:
            return list(parse_each(model, client.items(path, limit=_MAX_COMPLETIONS)))
    except ApiError:
        return []


def _sources(incomplete: str) -> list[str]:
    names = (each.name for each in _listed(models.SourceStatus, "/sources"))
    return [name for name in names if name.startswith(incomplete)]


def _devices(incomplete: str) -> list[str]:
    # Never tables: a device chooses their names, and a shell would expand them.
    source, slash, _ = incomplete.partition("/")
    sources = [name for name in _sources(source) if not slash or name == source]
    if len(sources) != 1:
        return [f"{name}/" for name in sources]
    names = (each.root_topic for each in _listed(DeviceView, f"/sources/{sources[0]}/devices"))
    return [name for name in names if name.startswith(incomplete)]


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Limit = Annotated[int, typer.Option(min=0, max=10**9, help="The most to show; 0 for all.")]
Deleted = Annotated[bool, typer.Option("--deleted", help="Those that are deleted too.")]
Purge = Annotated[bool, typer.Option("--purge", help="Also remove mirror rows, and free the name.")]

Source = Annotated[str, typer.Argument(metavar="SOURCE", autocompletion=_sources)]
Device = Annotated[str, typer.Argument(metavar="SOURCE/DEVICE", autocompletion=_devices)]
SourceOrDevice = Annotated[str, typer.Argument(metavar="SOURCE[/DEVICE]", autocompletion=_devices)]
Table = Annotated[str | None, typer.Argument(metavar="TABLE", help="Only this table.")]
LINEAGE = typer.Argument(metavar="LINEAGE", help="Its id, or SOURCE/DEVICE/TABLE.")
Lineage = Annotated[str, LINEAGE]
Id = Annotated[int, typer.Argument(metavar="ID", min=1)]

OfSource = Annotated[
    str | None,
    typer.Option(
        "--source", help="Only this source.", autocompletion=_sources, callback=_name_filter
    ),
]
InSource = Annotated[str, typer.Option("--source", autocompletion=_sources, callback=_name_filter)]
WithLabels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="KEY=VALUE", help="Only devices with it. May repeat."),
]
ExpiresIn = Annotated[str | None, typer.Option(help="Its lifetime, such as 12h or 30d.")]
OfDevice = Annotated[
    str | None, typer.Option("--device", help="Only devices of this name.", callback=_name_filter)
]
OfTable = Annotated[str | None, typer.Option("--table", help="Only tables of this name.")]


def page_size(limit: int) -> int | None:
    """How many items to fetch: one more shows whether the limit left any out."""
    return limit + 1 if limit else None
