"""Routes that export a deployment's configuration, and bring it in line with a document."""

from typing import Annotated

from fastapi import APIRouter, Query

from tidegate.api.auth import Caller, Manager, Reader
from tidegate.api.context import App, Context, Db
from tidegate.api.fields import Name
from tidegate.configuration.models import ConfigChanges
from tidegate.configuration.service import ConfigPlan, plan_configuration
from tidegate.configuration.state import export_sources
from tidegate.configuration.views import ConfigDocument
from tidegate.db.connections import Connection
from tidegate.errors import Conflict
from tidegate.sources.service import Provisioning

router = APIRouter(prefix="/config", tags=["configuration"])

Prune = Annotated[bool, Query(description="Delete the sources that the document lacks")]
Destroy = Annotated[bool, Query(description="Go ahead even if a change is `destructive`")]


@router.get("", response_model_exclude_defaults=True)
def export_config(caller: Reader, connection: Db, source: Name | None = None) -> ConfigDocument:
    """Give the sources, their policies and their approved mappings, without the defaults."""
    return ConfigDocument.of(export_sources(connection, caller.narrow(source)))


@router.post("/plan")
def plan_config(
    body: ConfigDocument, caller: Reader, connection: Db, context: App, prune: Prune = False
) -> ConfigChanges:
    """Say what applying the document would change. It changes nothing."""
    plan = _plan(body, caller, connection, context, prune)
    return ConfigChanges(plan.changes, plan.kept)


@router.post("/apply")
def apply_config(
    body: ConfigDocument,
    caller: Manager,
    connection: Db,
    context: App,
    prune: Prune = False,
    destroy: Destroy = False,
) -> ConfigChanges:
    """Check the whole document, and then make its changes one by one."""
    plan = _plan(body, caller, connection, context, prune)
    if not destroy and (harmful := [each for each in plan.changes if each.destructive]):
        raise Conflict(
            f"nothing is changed, since this would lose data: {harmful[0].source}: "
            f"{harmful[0].summary}. Confirm it with destroy=true"
        )
    plan.apply()
    return ConfigChanges(plan.changes, plan.kept)


def _plan(
    body: ConfigDocument, caller: Caller, connection: Connection, context: Context, prune: bool
) -> ConfigPlan:
    for name in body.sources:
        caller.require(name)
    provisioning = Provisioning(context.settings, context.broker, connection, caller.name)
    wanted = body.configs(context.settings.max_payload_bytes)
    return plan_configuration(provisioning, wanted, only=caller.narrow(None), prune=prune)
