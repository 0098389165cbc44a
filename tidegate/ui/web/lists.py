"""What all lists share: their filters, and the way from page to page. Both are in the address."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from fastapi import Request
from fastapi.dependencies.models import Dependant
from starlette.datastructures import QueryParams

from tidegate.answers import Page

PLACE = ("cursor", "after", "trail", "skipped")
"""The parameters that say which page it is. `trail` has the cursors of the pages before."""

_NOT_FILTERS = (*PLACE, "sort", "limit")
_TABLE_NAMES = ("table", "source_table")  # These may well end in a space.
_TRAIL_CHARACTERS = 1500


def tidy(query: bytes) -> bytes:
    """Read an address as its writer meant it.

    An empty field is no filter, spaces around a value do not count, and a device may be given as
    SOURCE/DEVICE.
    """
    pairs = [
        (name, value if name in _TABLE_NAMES else value.strip())
        for name, value in parse_qsl(query.decode("latin-1"))
        if not name.startswith("_")
    ]
    source, slash, device = dict(pairs).get("device", "").partition("/")
    if slash and source and device:
        pairs = [pair for pair in pairs if pair[0] not in ("source", "device")]
        pairs += [("source", source), ("device", device)]
    return urlencode([pair for pair in dict.fromkeys(pairs) if pair[1]]).encode()


def filters_of(request: Request, query: QueryParams) -> list[tuple[str, str]]:
    """Return the parameters that the page takes, apart from its order and its place."""
    taken = set(_parameters(request.scope["route"].dependant)).difference(_NOT_FILTERS)
    return [(name, value) for name, value in query.multi_items() if name in taken]


def _parameters(dependant: Dependant) -> Iterator[str]:
    yield from (each.alias for each in dependant.query_params)
    for each in dependant.dependencies:
        yield from _parameters(each)


class Place(NamedTuple):
    """Where a page is in its list. `previous` and `next` are the parameters that lead there."""

    first: int
    last: int
    previous: dict[str, object] | None
    next: dict[str, object] | None


def place_of(page: Page[Any], query: Mapping[str, str], parameter: str) -> Place:
    """Find the pages around one. A cursor only leads forward, so the address keeps those passed.

    Each step of the trail is a cursor and the number of items before it.
    """
    cursor, given = query.get(parameter), query.get("skipped", "")
    skipped = int(given) if cursor and given.isdecimal() and len(given) < 19 else 0
    trail = query.get("trail", "").split() if cursor else []
    previous: dict[str, object] | None = None
    if trail:
        earlier, _, count = trail[-1].rpartition("~")
        previous = {parameter: earlier, "skipped": earlier and count, "trail": " ".join(trail[:-1])}
    trail.append(f"{cursor or ''}~{skipped}")
    while len(trail) > 1 and sum(map(len, trail)) > _TRAIL_CHARACTERS:
        del trail[0]
    last = skipped + len(page.items)
    onward: dict[str, object] = {parameter: page.next, "skipped": last, "trail": " ".join(trail)}
    return Place(skipped + 1, last, previous, onward if page.next else None)
