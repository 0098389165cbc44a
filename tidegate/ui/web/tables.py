"""Checks a table's name that an operator typed against those that devices have sent."""

from difflib import get_close_matches

from tidegate.db.connections import Connection, load_queries
from tidegate.errors import Invalid

_SQL = load_queries(__name__)


def known_tables(connection: Connection, source: str | None) -> list[str]:
    return [name for (name,) in connection.execute(_SQL["known"], {"source": source})]


def unknown_table(name: str, known: list[str]) -> str | None:
    """Say that no device has sent this table, and which may be meant. None if one has."""
    if name in known:
        return None
    folded = {each.strip().casefold(): each for each in known}
    near = get_close_matches(name.strip().casefold(), folded, 1)
    hint = f" Did you mean {folded[near[0]]!r}?" if near else ""
    return f"No device has sent a table called {name!r}.{hint}"


def check_table_filter(connection: Connection, source: str | None, name: str | None) -> None:
    """Refuse a `source_table` that no device has sent, so that the list says why it is empty."""
    if name is not None and (said := unknown_table(name, known_tables(connection, source))):
        raise Invalid(said, field="source_table")
