"""Routes that show a lineage's rows, with values as the device sent them."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from tidegate.api.context import Db
from tidegate.api.paging import Limit, Page, Paging
from tidegate.db.connections import Connection
from tidegate.ingest.store import staging
from tidegate.lineages.routes import ReadableLineage
from tidegate.lineages.rules.state import Lineage
from tidegate.mirror.read import reads
from tidegate.schemas.uplink import MAX_ROWS

router = APIRouter(prefix="/lineages/{id}", tags=["lineages"])

KeyCursor = Annotated[
    str | None, Query(pattern=r"^([0-9a-f]{2}){1,820}$", description="`next` of the page before")
]


class StagedRow(BaseModel):
    position: int = Field(description="Rises in the order of replay")
    commit_seq: int
    op: Literal["insert", "update", "delete"]
    pk: dict[str, Any]
    row: dict[str, Any] | None
    ts: datetime | None = Field(description="Of a telemetry sample")
    review_id: int
    staged_at: datetime


class MirroredRow(BaseModel):
    key: str = Field(description="Ends in `@` and a number if a later generation used it again")
    generation: int
    commit_seq: int
    row: dict[str, Any]
    ts: datetime | None = Field(description="Of a telemetry sample")
    review_id: int


@router.get("/staged-rows")
def list_staged_rows(lineage: ReadableLineage, connection: Db, paging: Paging) -> Page[StagedRow]:
    rows = islice(_staged_rows(connection, lineage, paging.after), paging.fetch)
    return paging.page(list(rows), lambda row: row.position)


@router.get("/mirror-rows")
def list_mirror_rows(
    lineage: ReadableLineage, connection: Db, limit: Limit = 100, cursor: KeyCursor = None
) -> Page[MirroredRow]:
    after = bytes.fromhex(cursor or "").decode(errors="replace").replace("\0", "")
    found = reads.mirror_rows(connection, lineage, after=after, limit=limit + 1)
    items = [
        MirroredRow(
            key=row.key,
            generation=row.generation,
            commit_seq=row.commit_seq,
            row=msgspec.to_builtins(row.values),
            ts=row.ts,
            review_id=row.review_id,
        )
        for row in found[:limit]
    ]
    return Page(items=items, next=items[-1].key.encode().hex() if len(found) > limit else None)


def _staged_rows(connection: Connection, lineage: Lineage, after: int) -> Iterator[StagedRow]:
    mappings = reads.mappings_of(connection, lineage)
    for batch in staging.read_from(connection, lineage.id, after // MAX_ROWS):
        ignored = mappings[batch.review_id].ignored if batch.review_id in mappings else ()
        for position, row in enumerate(batch.segment(lineage).rows, batch.id * MAX_ROWS):
            if position > after:
                values = row.row and {n: v for n, v in row.row.items() if n not in ignored}
                yield StagedRow(
                    position=position,
                    commit_seq=row.commit_seq,
                    op=row.op,
                    pk=msgspec.to_builtins(row.pk),
                    row=msgspec.to_builtins(values),
                    ts=getattr(row, "ts", None),
                    review_id=batch.review_id,
                    staged_at=batch.staged_at,
                )
