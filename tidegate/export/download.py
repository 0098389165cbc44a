"""Brings a folder up to date with the API's stream."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import TypeAlias

import msgspec
from msgspec import Struct

from tidegate.answers import ApiError, Json
from tidegate.export.folder import Exported, Folder, Part, folder_name, open_folder
from tidegate.export.models import End, Failure, Line, Relation, Rows, Snapshot, Waiting
from tidegate.export.parquet import PartWriter
from tidegate.export.rules import format_parts

Progress: TypeAlias = Callable[[str, int, int], None]
"""Takes a relation's name, the rows that have been written, and how many there will be."""

_NOT_WHOLE = "the API's export is not whole, so the files stay as they were"


class Written(Struct):
    name: str
    folder: str
    rows: int
    written_rows: int
    files: int
    written_files: int


class Report(Struct):
    exported_at: datetime
    complete_through: datetime | None
    relations: list[Written]
    removed: list[str]
    running_jobs: list[str]


def download(
    stream: Callable[[Json], Iterable[bytes]],
    root: Path,
    source: str,
    table: str | None,
    progress: Progress,
) -> Report:
    """Export a source, or one table. `stream` sends a request's body, and gives the lines."""
    with open_folder(root, source) as folder:
        intact = {name: folder.intact_parts(each) for name, each in folder.relations.items()}
        held = [_held(folder.relations[name], parts) for name, parts in intact.items()]
        lines = _read(stream({"table": table, "held": held}))
        if not isinstance(snapshot := next(lines), Snapshot):
            raise ApiError(_NOT_WHOLE)
        report = Report(snapshot.at, snapshot.complete_through, [], snapshot.gone, snapshot.jobs)
        exported: dict[str, Exported] = {}
        while isinstance(line := next(lines), Relation):
            name, equal = line.name, set(line.kept)
            kept = [part for part in intact.get(name, ()) if part.start in equal]
            new = _write(folder, line, kept, lines, progress)
            parts = sorted([*kept, *new], key=lambda part: part.start)
            if sum(part.rows for part in parts) != line.rows:
                raise ApiError(_NOT_WHOLE)
            times = (snapshot.at, snapshot.complete_through)
            exported[name] = Exported(name, *times, line.rows, line.columns, line.layout, parts)
            path = str(folder.path / folder_name(name))
            report.relations.append(
                Written(name, path, line.rows, line.rows_to_send, len(parts), len(new))
            )
        if not isinstance(line, End):
            raise ApiError(_NOT_WHOLE)
        for name in intact.keys() - exported.keys() - set(snapshot.gone):
            exported[name] = folder.carry_over(name)
        folder.commit(list(exported.values()))
    return report


def _held(relation: Exported, parts: list[Part]) -> Json:
    listed = format_parts((part.start, part.digest) for part in parts)
    return {"name": relation.name, "layout": relation.layout, "parts": listed}


def _write(
    folder: Folder, relation: Relation, kept: list[Part], lines: Iterator[Line], progress: Progress
) -> list[Part]:
    """Write the rows that follow a relation's line, and return the new parts."""
    path, done = folder.begin(relation.name, kept), 0
    with PartWriter(path, relation.columns, relation.kept) as writer:
        progress(relation.name, done, relation.rows_to_send)
        while done < relation.rows_to_send:
            if not isinstance(line := next(lines), Rows):
                raise ApiError(_NOT_WHOLE)
            done += writer.add(line.csv)
            progress(relation.name, done, relation.rows_to_send)
        return writer.finish()


def _read(texts: Iterable[bytes]) -> Iterator[Line]:
    """Yield the lines that say something. Raises `ApiError` if asked for more than there are."""
    decoder: msgspec.json.Decoder[Line] = msgspec.json.Decoder(Line)
    for text in texts:
        try:
            line = decoder.decode(text)
        except msgspec.DecodeError as error:
            raise ApiError(f"this version cannot read the API's export: {error}") from None
        if isinstance(line, Failure):
            raise ApiError(line.detail, line.status)
        if not isinstance(line, Waiting):
            yield line
    raise ApiError(_NOT_WHOLE)
