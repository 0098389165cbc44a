"""Reads and writes what the record says of rows, in a mirror and in its history table.

A row that has ended is in the history table, or with `keep_history` still in the mirror. The rules
are in `tidegate.lineages.rules.record`.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from collections.abc import Mapping as Lookup
from datetime import datetime
from functools import cached_property

from tidegate.db.connections import Connection, load_queries
from tidegate.lineages.rules.generations import Break, Era
from tidegate.lineages.rules.record import OPEN, Life
from tidegate.mirror.history.table import History, aligned_history, history_column
from tidegate.mirror.layout import Layout
from tidegate.mirror.rules.mapping import RECORD_COLUMNS
from tidegate.mirror.tables import array_literal, column_types, generation_column, quoted, run
from tidegate.wire.stamps import KEY_WAS_FREE

_SQL = load_queries(__name__)
_STRETCH = re.compile(r"\[(-?[0-9]+),(-?[0-9]*)\)")
_ENDING = ("_tg_row", "_tg_life", "_tg_deleted_at", "_tg_ended_by")


def expressions(generation: str) -> dict[str, str]:
    """Return the SQL for a row's `row`, `life` and `is_retired`, given its quoted generation."""
    parts = {"generation": generation, "row": _text("row"), "is_retired": _text("is_retired")}
    return parts | {"life": _text("life").format(**parts)}


def life_text(life: Life) -> str:
    return "{" + ",".join(f"[{a},{'' if b == OPEN else b})" for a, b in life.stretches) + "}"


def record_values(lives: Sequence[Life]) -> list[Sequence[object]]:
    """Return a column of values for each of `RECORD_COLUMNS`."""
    rows = [
        (
            *(each.row, each.stretches[-1][0], each.birth, each.created_at),
            life_text(each) if each.ended_by or len(each.stretches) > 1 else None,
            *(each.deleted_at, each.ended_by, each.copied_from),
        )
        for each in lives
    ]
    return list(zip(*rows, strict=True))


def reason_for(life: Life, era: Era) -> str:
    """Return the `_reason` of an ended row's entry in the history table."""
    if life.generation < era.generation:
        return "new_generation"
    return "unproven_epoch" if life.version[0] < era.protected_below else "deleted"


class RecordTable:
    """One mirror table and its history table, for the length of one write."""

    def __init__(self, connection: Connection, source: str, table: str, layout: Layout) -> None:
        self._connection, self._source, self.table, self._layout = connection, source, table, layout

    @cached_property
    def _history(self) -> History:
        return aligned_history(self._connection, self._source, self.table)

    @cached_property
    def _generation(self) -> str:
        return quoted(generation_column(column_types(self._connection, self._source, self.table)))

    def lives(
        self, keys: Lookup[str, Collection[str]], *, with_ended: bool
    ) -> defaultdict[str, list[Life]]:
        """Return, by device, the mirror's rows under these keys, and perhaps the ended ones."""
        devices = [device for device, own in keys.items() for _ in own]
        values = [array_literal(devices), array_literal([k for own in keys.values() for k in own])]
        found = self._run_read("in_mirror", self.table, [*values, "A" if with_ended else ""])
        if with_ended:
            found += self._run_read("in_history", self._history.name, values)
        lives: defaultdict[str, list[Life]] = defaultdict(list)
        for device, life in found:
            lives[device].append(life)
        return lives

    def holders(self, devices: Sequence[str], births: Lookup[str, int]) -> list[str]:
        """Return the few of these devices that most likely have rows with these keys and births."""
        stamps = [each | KEY_WAS_FREE for each in births.values() if each]
        values = [array_literal(each) for each in (devices, list(births), stamps)]
        return [name for (name,) in run(self._connection, self._statement("holders"), values)]

    def keep(self, device: str, lives: Sequence[Life], era: Era) -> None:
        """Copy rows that have ended from the mirror to the history table."""
        if lives:
            ops = ["update" if each.is_displaced else "delete" for each in lives]
            reasons = [reason_for(each, era) for each in lives]
            self._run_each("keep", device, lives, ops, reasons)

    def mark(self, device: str, lives: Sequence[Life], keys: Sequence[str]) -> None:
        """Store the ends of rows that stay in the mirror, and move them to these keys."""
        if lives:
            self._run_each("mark", device, lives, keys)

    def remove(self, device: str, lives: Sequence[Life]) -> None:
        if lives:
            keys = array_literal([each.mirror_key for each in lives])
            run(self._connection, self._statement("remove"), [device, keys])

    def set_aside(self, device: str, lives: Sequence[Life]) -> None:
        """Take mirror rows out of the record, which has them under another key from now on."""
        if lives:
            keys = array_literal([each.mirror_key for each in lives])
            run(self._connection, self._statement("set_aside"), [device, keys])

    def revive(self, lives: Sequence[Life]) -> None:
        """Take rows that are written again out of the history table's part of the record."""
        if lives:
            ids = array_literal([each.history_id for each in lives])
            run(self._connection, self._statement("revive"), [ids])

    def end_swept(
        self,
        device: str,
        breaks: Sequence[Break],
        keys: Sequence[str] | None,
        now: datetime,
        kept: tuple[Era, bool] | None,
    ) -> None:
        """End the rows that a snapshot has not sent again: those with these keys, or all.

        With `kept`, they are copied to the history table: all, or only those that the era protects.
        Without it, they stay in the mirror.
        """
        listed = None if keys is None else array_literal(keys)
        values: list[object] = [device, breaks[-1].below_rank, listed]
        values += [*map(array_literal, zip(*breaks, strict=True)), now]
        if kept:
            era, keeps_all = kept
            values += [era.generation, era.protected_below, keeps_all]
        run(self._connection, self._statement("keep_swept" if kept else "mark_swept"), values)

    def fold(self, device: str, keys: Sequence[str] | None) -> None:
        """Leave one entry for each row that has just ended, in a table that has every version."""
        listed = None if keys is None else array_literal(keys)
        run(self._connection, self._statement("fold"), [device, listed])

    def carry(self, old: str, page: str) -> None:
        """Give a page of rows, which were copied from another mirror, their place in the record."""
        run(self._connection, self._statement("carry", old=quoted(self._source, old), page=page))

    def _run_each(
        self, name: str, device: str, lives: Sequence[Life], *more: Sequence[str]
    ) -> None:
        columns: list[Sequence[object]] = [[each.mirror_key for each in lives], *more]
        ends = [(e.row, life_text(e), e.deleted_at, e.ended_by) for e in lives]
        values = map(array_literal, [*columns, *zip(*ends, strict=True)])
        run(self._connection, self._statement(name), [device, *values])

    def _run_read(self, name: str, table: str, values: list[str]) -> list[tuple[str, Life]]:
        generation = self._generation if table == self.table else "_generation"
        fields = _text("fields").format(**expressions(generation))
        statement = _text(name).format(table=quoted(self._source, table), fields=fields)
        found = []
        for device, key, _, held, row, birth, life, *rest, entry in run(
            self._connection, statement, values
        ):
            created_at, deleted_at, ended_by, copied_from, rank, seq, generation = rest
            life = Life(
                key=key,
                row=row,
                birth=birth,
                stretches=[(int(a), int(b or OPEN)) for a, b in _STRETCH.findall(life)] or [(0, 1)],
                created_at=created_at,
                deleted_at=deleted_at,
                ended_by=ended_by,
                copied_from=copied_from,
                version=(rank, seq),
                generation=generation,
                mirror_key=None if entry else held,
                history_id=entry,
            )
            found.append((device, life))
        return found

    def _statement(self, name: str, **parts: str) -> str:
        text, at = _text(name), self._layout.mirrored_at
        parts |= {
            "table": quoted(self._source, self.table),
            "stamp": f", {quoted(at)} = statement_timestamp()" if at else "",
            "record": ", ".join(RECORD_COLUMNS),
            "from_pairs": ", ".join(f"pairs.{each}" for each in RECORD_COLUMNS),
        }
        if "{history}" in text:
            copied = [each for each in self._history.columns if each not in _ENDING]
            parts["history"] = quoted(self._source, self._history.name)
            parts["names"] = ", ".join(quoted(history_column(each)) for each in copied)
            parts["columns"] = ", ".join(quoted("mirror", each) for each in copied)
        if "{generation}" in text or "{swept}" in text:
            parts |= expressions(self._generation)
            parts["swept"] = _text("swept").format(**parts)
        return text.format(**parts)


def _text(name: str) -> str:
    return _SQL[name].decode()
