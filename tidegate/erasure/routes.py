"""The routes that erase a column's values or some rows, and let them in again."""

from fastapi import APIRouter
from pydantic import Field

from tidegate.api.auth import SourceManager
from tidegate.api.context import Db
from tidegate.api.fields import Body, Name, Text
from tidegate.erasure.models import Erasure, RowErasure
from tidegate.erasure.rows.service import Where, erase_rows, readmit_rows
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


class ChosenRows(Body):
    source_table: Text
    column: Text = Field(description="The device's name for it, or the mirror's")
    value: Text = Field(description="As the device has it. A blob is `\\x` and its bytes in hex")
    device: Name | None = Field(default=None, description="Only this device's rows")

    @property
    def where(self) -> Where:
        return Where(self.source_table, self.column, self.value, self.device)


class RowsToErase(ChosenRows):
    dry_run: bool = Field(default=False, description="Only say what would be erased")


@router.post("/sources/{source}/erase-rows", responses=ACCEPTED)
def erase_chosen_rows(
    caller: SourceManager, connection: Db, source: Name, body: RowsToErase, wait: Waiting
) -> RowErasure:
    """Permanently erase the rows that have a value, and keep out those that come later."""
    return erase_rows(connection, source, body.where, caller.name, dry_run=body.dry_run, wait=wait)


@router.post("/sources/{source}/readmit-rows", status_code=204)
def readmit_chosen_rows(
    caller: SourceManager, connection: Db, source: Name, body: ChosenRows
) -> None:
    """Allow rows with an erased value again. A repair brings back those that devices have."""
    readmit_rows(connection, source, body.where, caller.name)
