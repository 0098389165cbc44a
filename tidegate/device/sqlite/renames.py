"""Finds the tables that the application has renamed. They sync on under their old names.

SQLite moves a table's triggers with it, and the agent's are named after the table that they were
made for. So a rename is known by evidence, never because two tables look alike.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping, Sequence

from . import journal
from .catalog import OWN_PREFIX


def find_renames(
    connection: sqlite3.Connection, known: Mapping[str, Sequence[str]]
) -> dict[str, str]:
    """Return the old name of each renamed table, by its name now.

    `known` has each synced table's later names, in order. The table with the earliest of those is
    the one that the mirror stands for, whichever triggers it has: a rebuild moves them away.
    """
    tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    present, owners = {name for (name,) in tables}, {}
    for old, later in sorted(known.items(), key=lambda pair: bool(pair[1])):
        if now := next((name for name in (old, *later) if name in present), None):
            owners[now] = old
    first_format = {f"{journal.name_for(name, 1)}_insert": name for name in known}
    triggers = connection.execute(
        "SELECT name, tbl_name, sql FROM sqlite_master WHERE type = 'trigger' AND name GLOB ?",
        (f"{OWN_PREFIX}v[12]_*_insert",),
    ).fetchall()
    for name, table, sql in triggers:
        made_for = first_format.get(name) or journal.made_for(sql)
        if made_for and made_for not in owners.values():
            owners.setdefault(table, made_for)
    return {now: old for now, old in owners.items() if old not in present}


def names_after(later: Sequence[str], old: str, now: str) -> list[str]:
    """Return a table's later names, up to the one that it has now."""
    names = [old, *later, now]
    return names[1 : names.index(now) + 1]
