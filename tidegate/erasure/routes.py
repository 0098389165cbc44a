"""The routes that erase a column's values, and let new ones in again."""

from fastapi import APIRouter
from pydantic import Field

from tidegate.api.auth import SourceManager
from tidegate.api.context import Db
from tidegate.api.fields import Body, Name, Text
from tidegate.erasure.models import Erasure
from tidegate.erasure.service import erase_column, readmit_column
from tidegate.jobs.views import ACCEPTED, Waiting

router = APIRouter(tags=["schema reviews"])


class ColumnToErase(Body):
    source_table: Text
    column: Text = Field(description="The device's name for it, or the mirror's")
    dry_run: bool = Field(default=False, description="Only say what would be erased")


@router.post("/sources/{source}/erase-column", responses=ACCEPTED)
def erase(
    caller: SourceManager, connection: Db, source: Name, body: ColumnToErase, wait: Waiting
) -> Erasure:
    """Permanently erase a column's values from the mirror, history, staging and dead letters."""
    table, column = body.source_table, body.column
    return erase_column(
        connection, source, table, column, caller.name, dry_run=body.dry_run, wait=wait
    )


class ColumnToReadmit(Body):
    source_table: Text
    column: Text = Field(description="The device's name for it")


@router.post("/sources/{source}/readmit-column", status_code=204)
def readmit(caller: SourceManager, connection: Db, source: Name, body: ColumnToReadmit) -> None:
    """Allow an erased column to be mirrored again. Its mappings ignore it until you amend them."""
    readmit_column(connection, source, body.source_table, body.column, caller.name)
