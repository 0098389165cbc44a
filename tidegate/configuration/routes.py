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
from tidegate.errors import Conflict, Invalid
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
    body: ConfigDocument,
    caller: Reader,
    connection: Db,
    context: App,
    prune: Prune = False,
    source: Name | None = None,
) -> ConfigChanges:
    """Say what applying the document would change, or for one source. It changes nothing."""
    if source:
        if source not in body.sources:
            raise Invalid(f"it has no source {source}")
        body.sources = {source: body.sources[source]}
    plan = _plan(body, caller, connection, context, prune, source)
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
            f"nothing is changed, since this would lose or expose data: {harmful[0].source}: "
            f"{harmful[0].summary}. Confirm it with destroy=true"
        )
    plan.apply()
    return ConfigChanges(plan.changes, plan.kept)


def _plan(
    body: ConfigDocument,
    caller: Caller,
    connection: Connection,
    context: Context,
    prune: bool,
    source: str | None = None,
) -> ConfigPlan:
    for name in body.sources:
        caller.require(name)
    provisioning = Provisioning(context.settings, context.broker, connection, caller.name)
    wanted = body.configs(context.settings.max_payload_bytes)
    only, is_for_all_sources = caller.narrow(source), caller.narrow(None) is None
    return plan_configuration(
        provisioning, wanted, only=only, is_for_all_sources=is_for_all_sources, prune=prune
    )
