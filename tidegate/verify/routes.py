"""The route that compares a lineage's mirror with its device."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from tidegate.api.auth import Operator
from tidegate.api.context import Db
from tidegate.api.fields import Body, Id
from tidegate.lineages.store import get_lineage
from tidegate.lineages.views import audit_reading
from tidegate.verify.models import Verification
from tidegate.verify.service import PATIENCE_SECONDS, verify

router = APIRouter(tags=["lineages"])


class VerifyOptions(Body):
    repair: bool = Field(
        default=False, description="Have the device send the rows that differ again"
    )
    patience_seconds: Annotated[float, Field(ge=0.1, le=600)] = Field(
        default=PATIENCE_SECONDS,
        description="How long the device may be silent, or the mirror stand still",
    )


@router.post("/lineages/{id}/verify")
def verify_lineage(
    id: Id, caller: Operator, connection: Db, body: VerifyOptions | None = None
) -> Verification:
    """Compare the device's rows with the mirror's. It answers when done, which can take minutes."""
    options, lineage = body or VerifyOptions(), get_lineage(connection, id)
    caller.require(lineage.source)
    result = verify(
        connection, lineage, caller.name, repair=options.repair, timeout=options.patience_seconds
    )
    if result.differences:
        audit_reading(connection, caller, lineage, "verify")
    return result
