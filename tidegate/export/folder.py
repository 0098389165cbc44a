"""The folder of an export: `DIR/SOURCE/RELATION/*.parquet`, and a manifest beside the relations.

A run builds the whole next folder under `DIR/.tidegate`, with links to the files that stay, and
then swaps it in. So a reader finds all of one run or all of the next, wherever a run is killed.
"""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import msgspec
from msgspec import Meta, Struct

from tidegate.errors import Conflict
from tidegate.export.models import Column
from tidegate.files import make_folder, sync_folder, write_durably

FORMAT_VERSION = 1
MANIFEST = "export.json"


class Part(Struct, frozen=True):
    file: Annotated[str, Meta(pattern=r"^[0-9]+-[0-9a-f]{32}\.parquet$")]
    start: int
    digest: str
    rows: int


class Exported(Struct):
    name: Annotated[str, Meta(min_length=1)]
    exported_at: datetime
    complete_through: datetime | None
    rows: int
    columns: list[Column]
    layout: str
    parts: list[Part]


class _Version(Struct):
    format_version: int


class _Manifest(_Version):
    relations: list[Exported]


def folder_name(relation: str) -> str:
    """Escape what a path, a glob or a reader of partitioned folders would give a meaning."""
    return "".join(
        c if c.isalnum() or c in "_-" else f"%{ord(c):02X}" if c.isascii() else quote(c)
        for c in relation
    )


def seal(path: Path, start: int, digest: str, rows: int) -> Part:
    """Wait until the disk has a new part's file, and give it its name."""
    _sync(path)
    return Part(path.rename(path.with_name(_file_name(path, start))).name, start, digest, rows)


def _sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _file_name(path: Path, start: int) -> str:
    with path.open("rb") as file:
        return f"{start:016}-{hashlib.file_digest(file, 'sha256').hexdigest()[:32]}.parquet"


class Folder:
    """A source's folder, and the draft of its next state. `open_folder` gives one."""

    def __init__(self, path: Path, work: Path) -> None:
        self.path, self._draft, self._old = path, work / "next", work / "previous"
        self.relations: dict[str, Exported] = {}

    def load(self) -> None:
        """Read the manifest, and begin the draft."""
        self.clean()
        if self.path.is_symlink():
            raise Conflict(f"{self.path} is a link, and an export replaces it: link its parent")
        self.relations = {each.name: each for each in self._read_manifest()}
        self._refuse_other_files()
        self._draft.mkdir()
        _copy_access(self.path, self._draft)

    def clean(self) -> None:
        """Remove what a run has left. If it ended between the swap's two steps, finish that."""
        if self._old.exists() and self._draft.exists() and not self.path.exists():
            self._draft.rename(self.path)
        for each in (self._old, self._draft):
            with suppress(FileNotFoundError):
                shutil.rmtree(each)

    def intact_parts(self, relation: Exported) -> list[Part]:
        """Return the parts whose files are still as they were written."""
        folder = self.path / folder_name(relation.name)
        return [
            part
            for part in relation.parts
            if (folder / part.file).is_file()
            and _file_name(folder / part.file, part.start) == part.file
        ]

    def begin(self, relation: str, kept: list[Part]) -> Path:
        """Make a relation's folder in the draft, with the files that stay."""
        present, new = (each / folder_name(relation) for each in (self.path, self._draft))
        new.mkdir()
        _copy_access(present, new)
        for part in kept:
            try:
                os.link(present / part.file, new / part.file)
            except OSError:  # The file system has no hard links.
                shutil.copy2(present / part.file, new / part.file)
                _sync(new / part.file)
        return new

    def carry_over(self, name: str) -> Exported:
        """Put a relation that this run does not export in the draft, as it is."""
        relation, folder = self.relations[name], self.path / folder_name(name)
        self.begin(name, [part for part in relation.parts if (folder / part.file).is_file()])
        return relation

    def commit(self, relations: list[Exported]) -> None:
        """Put the draft in the folder's place."""
        for each in relations:
            sync_folder(self._draft / folder_name(each.name))
        manifest = _Manifest(FORMAT_VERSION, sorted(relations, key=lambda each: each.name))
        write_durably(self._draft / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))
        self._refuse_other_files()
        with suppress(FileNotFoundError):
            self.path.rename(self._old)
        self._draft.rename(self.path)
        sync_folder(self.path.parent)

    def _read_manifest(self) -> list[Exported]:
        path = self.path / MANIFEST
        try:
            text = path.read_bytes()
            version = msgspec.json.decode(text, type=_Version).format_version
            if version != FORMAT_VERSION:
                raise Conflict(f"{self.path} has format {version}: it needs a newer Tidegate")
            return msgspec.json.decode(text, type=_Manifest).relations
        except FileNotFoundError:
            return []
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Conflict(
                f"{path} is damaged ({error}): delete {self.path} to start again"
            ) from None

    def _refuse_other_files(self) -> None:
        """The swap would delete them, and a reader might take them for rows."""
        known = {self.path / MANIFEST}
        for each in self.relations.values():
            folder = self.path / folder_name(each.name)
            known |= {folder, *(folder / part.file for part in each.parts)}
        for path in self.path.rglob("*"):
            if path not in known and path.name != ".DS_Store":
                raise Conflict(f"{path} is not of this export: move it, or choose another folder")


def _copy_access(present: Path, new: Path) -> None:
    """Keep who may read a folder that is replaced."""
    if present.exists():
        with suppress(PermissionError):
            os.chown(new, -1, present.stat().st_gid)
        shutil.copystat(present, new)


@contextmanager
def open_folder(root: Path, source: str) -> Iterator[Folder]:
    """Lock a source's folder for one run. Unless the block commits, it stays as it was."""
    work = root.absolute() / ".tidegate" / source
    make_folder(work)
    with (work / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(f"another export is writing to {root / source}") from None
        folder = Folder(root / source, work)
        try:
            folder.load()
            yield folder
        finally:
            folder.clean()
