"""Cuts the net difference between two releases into chunks, for one device's share of the rows.

Postgres joins the rows into pages of JSON, so nothing here works row by row.
"""

import math
import threading
import zlib
from collections.abc import Hashable, Mapping
from functools import cache, partial
from typing import Any

from msgspec import json

from tidegate.db.connections import Connection
from tidegate.publications import store
from tidegate.publications.rules import RELEASE_ID_LENGTH, Download, plan_download
from tidegate.schemas.uplink import Holding
from tidegate.wire.releases import DELETE, MAX_CHUNK_BYTES, MAX_INFLATED_BYTES, PUT

# For what surrounds a page, and for the end of the chunk.
_SPARE_BYTES = 100
_USUAL_ROW_BYTES = 40
_LAST_ID = 2**63 - 1
_CACHED_CHUNKS = 128

Scopes = Mapping[str, str | None]
"""The device's value of each label that the release's filters name."""

_Chunk = tuple[bytes, tuple[int, int, int] | None]
"""A chunk, and where the next begins."""

# A release never changes, so devices that lack the same rows share a chunk.
_cached: dict[Hashable, _Chunk] = {}
_cache_lock = threading.Lock()


class Chunks:
    """Makes chunks during one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._releases = cache(partial(store.releases_of, connection))

    def next_for(
        self, publication_id: int, holding: Holding, edition: str, scopes: Scopes, size: int
    ) -> list[bytes]:
        """Return the chunks that a device needs next, in `size` bytes unless that is one row.

        There are none if a release was deleted meanwhile. The device then asks again.
        """
        releases = {each.id: each for each in self._releases(publication_id)}
        if edition[:RELEASE_ID_LENGTH] not in releases:
            return []
        download, chunks = plan_download(holding, edition, releases), []
        count = math.ceil(size / MAX_CHUNK_BYTES)
        for _ in range(count):
            if not (
                made := self._make(publication_id, holding.name, download, scopes, size // count)
            ):
                break
            chunks.append(made[0])
            if not (download := download._replace(after=made[1])).after:
                break
        return chunks

    def _make(
        self, publication_id: int, name: str, download: Download, scopes: Scopes, size: int
    ) -> _Chunk | None:
        key = (download.base_edition, download.edition, download.after, size, *scopes.items())
        if cached := _cached.get(key):
            return cached
        packer = _Packer(_head(name, download), size)
        following = self._fill(packer, publication_id, download, scopes)
        chunk = packer.finish(following), following
        # Rows are deleted together with their last release, and each statement sees anew.
        ids = {each.id for each in (download.base, download.target) if each}
        if not store.are_kept(self._connection, publication_id, ids):
            return None
        with _cache_lock:
            _cached[key] = chunk
            if len(_cached) > _CACHED_CHUNKS:
                del _cached[next(iter(_cached))]
        return chunk

    def _fill(
        self, packer: "_Packer", publication_id: int, download: Download, scopes: Scopes
    ) -> tuple[int, int, int] | None:
        """Add pages until the chunk is full. Returns where to go on, unless that was all.

        Each table has two steps: the keys to delete, and then the rows to put.
        """
        first, *place = download.after or (0, 0, 0)
        for step in range(first, 2 * len(download.target.shapes)):
            shape, is_put = download.target.shapes[step // 2], bool(step % 2)
            had = 0 if download.is_whole(shape) or not download.base else download.base.version
            earlier, later = sorted((had, download.target.version))
            scope = "" if shape.label is None else scopes.get(shape.label)
            if scope is None or earlier == later or not (had or is_put):
                continue
            values = {"id": publication_id, "target": shape.name, "scope": scope}
            values |= {"earlier": earlier, "later": later, "keys": not is_put}
            row_bytes: float = _USUAL_ROW_BYTES
            version, row = max([earlier, _LAST_ID], place if step == first else [])
            while True:
                limit = max(int(packer.room / row_bytes), 1)
                values |= {"version": version, "row": row, "limit": limit}
                values |= {"room": packer.room, "needs_one": packer.is_empty}
                # Going back to an older version, the rows to put are those that have ended since.
                page = store.page_of_rows(
                    self._connection, values, begun=is_put == (had == earlier)
                )
                if page.taken:
                    packer.add(step // 2, PUT if is_put else DELETE, page.text)
                    (version, row), row_bytes = page.last, len(page.text) / page.taken
                if page.taken == page.found < limit:
                    break
                if packer.is_full or not page.taken:
                    return step, version, row
        return None


class _Packer:
    """Compresses a chunk as it grows. `room` is for text, so it holds even if that is random."""

    def __init__(self, head: dict[str, Any], size: int) -> None:
        self.is_empty, self._size = True, size
        self._deflater, self._packed, self._inflated = zlib.compressobj(1), b"", 0
        self._write(json.encode(head)[:-1] + b',"parts":[')

    @property
    def room(self) -> int:
        left = min(self._size - len(self._packed), MAX_INFLATED_BYTES - self._inflated)
        return left - _SPARE_BYTES

    @property
    def is_full(self) -> bool:
        return self.room < self._size // 8

    def add(self, table: int, action: str, rows: str) -> None:
        self._write(f'{"" if self.is_empty else ","}[{table},"{action}",[{rows}]]'.encode())
        self.is_empty = False

    def finish(self, following: tuple[int, int, int] | None) -> bytes:
        end = b'],"next":%s}' % json.encode(following) if following else b"]}"
        return self._packed + self._deflater.compress(end) + self._deflater.flush()

    def _write(self, text: bytes) -> None:
        self._inflated += len(text)
        self._packed += self._deflater.compress(text) + self._deflater.flush(zlib.Z_SYNC_FLUSH)


def _head(name: str, download: Download) -> dict[str, Any]:
    head: dict[str, Any] = {"publication": name, "edition": download.edition}
    if download.base_edition:
        head["base"] = download.base_edition
    if download.after:
        return head | {"after": download.after}
    tables = [
        {"name": each.name, "columns": each.columns, "key": each.key}
        | ({"whole": True} if download.is_whole(each) else {})
        for each in download.target.shapes
    ]
    return head | {"release": download.target.number, "tables": tables}
