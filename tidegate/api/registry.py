"""The read-only routes of a Confluent schema registry, so that stock deserializers just work.

The events' schemas are the same everywhere, and are open to all. Those of row events name a
source's tables and columns, so they need a token that covers the source.
"""

import json
from typing import Annotated, Any

import avro.schema
from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from tidegate.access.store import authenticate
from tidegate.api.auth import OPEN, presented_secret
from tidegate.api.context import App
from tidegate.db.connections import Connection
from tidegate.row_events import store as row_topics
from tidegate.schemas.registry import RegisteredSchema, registered_schemas
from tidegate.topics.kafka import ROW_PREFIX

_MAX_SPACING = 5
"""How many times longer a schema may be with a client's indentation."""


class RegistryError(BaseModel):
    """An error in the form that a registry's clients expect, in place of problem details."""

    error_code: int
    message: str


class SchemaText(BaseModel):
    text: str = Field(serialization_alias="schema")


class SchemaLookup(BaseModel):
    text: str = Field(alias="schema")


class SubjectVersion(BaseModel):
    subject: str
    version: int


class VersionedSchema(SubjectVersion, SchemaText):
    id: int


router = APIRouter(
    prefix="/registry",
    tags=["schema registry"],
    dependencies=[OPEN],
    responses={401: {"model": RegistryError}, 404: {"model": RegistryError}},
)


def _missing(code: int, what: str) -> Any:
    return JSONResponse({"error_code": code, "message": f"{what} not found"}, 404)


class TokenNeeded(Exception):
    """A row schema was asked for with no valid token. It does not say whether there is one."""


async def ask_for_token(request: Request, error: Exception) -> JSONResponse:
    message = "the schemas of row events need an API token, as the password or the bearer token"
    headers = {"WWW-Authenticate": 'Basic realm="Tidegate"'}
    return JSONResponse({"error_code": 401, "message": message}, 401, headers)


async def _covered_source(request: Request, connection: Connection) -> str | None:
    """Return the source that the request's token is for, or None if it is for all."""
    secret = presented_secret(request)
    if not (secret and (token := await run_sync(authenticate, connection, secret))):
        raise TokenNeeded
    return token.source


async def _by_id(id: int, request: Request, context: App) -> RegisteredSchema | None:
    """Find a schema. Only those of row events need Postgres."""
    if not row_topics.FIRST_SCHEMA_ID <= id < 2**31:
        return next((schema for schema in registered_schemas() if schema.id == id), None)
    async with context.connection() as connection:
        source = await _covered_source(request, connection)
        return await run_sync(row_topics.schema_by_id, connection, id, source)


async def _versions(subject: str, request: Request, context: App) -> dict[str, RegisteredSchema]:
    """Return a subject's schemas by each name for their version."""
    schemas = [each for each in registered_schemas() if each.subject == subject]
    if subject.startswith(ROW_PREFIX) and subject.endswith("-value"):
        async with context.connection() as connection:
            topic, source = (
                subject.removesuffix("-value"),
                await _covered_source(request, connection),
            )
            schemas = await run_sync(row_topics.schemas_of, connection, topic, source)
    found = {str(each.version): each for each in schemas}
    return found | dict.fromkeys(("latest", "-1"), schemas[-1]) if schemas else {}


Found = Annotated[RegisteredSchema | None, Depends(_by_id)]
Versions = Annotated[dict[str, RegisteredSchema], Depends(_versions)]


@router.get("/schemas/types")
async def list_schema_types() -> list[str]:
    return ["AVRO"]


@router.get("/schemas/ids/{id}")
async def get_schema(schema: Found) -> SchemaText:
    return SchemaText(text=schema.text) if schema else _missing(40403, "Schema")


@router.get("/schemas/ids/{id}/versions")
async def list_schema_uses(schema: Found) -> list[SubjectVersion]:
    uses = [SubjectVersion(subject=schema.subject, version=schema.version)] if schema else None
    return uses or _missing(40403, "Schema")


@router.get("/subjects")
async def list_subjects() -> list[str]:
    """List the subjects, without those of row events, which would name every source's tables."""
    return sorted({schema.subject for schema in registered_schemas()})


@router.post("/subjects/{subject}")
def look_up_schema(subject: str, versions: Versions, body: SchemaLookup) -> VersionedSchema:
    """Find a schema's version, as Kafka Connect's converter does. This registers nothing."""
    # Anybody may ask, so a text is parsed only if it is about as long as one that it could be.
    longest = max((len(each.text) for each in versions.values()), default=0)
    wanted = _normalize(body.text) if len(body.text) <= _MAX_SPACING * longest else None
    for schema in dict.fromkeys(versions.values()) if wanted else ():
        if _normalize(schema.text) == wanted:
            return VersionedSchema(**vars(schema), subject=subject)
    missing: VersionedSchema = _missing(40403, "Schema") if versions else _no_version(versions)
    return missing


@router.get("/subjects/{subject}/versions")
async def list_subject_versions(versions: Versions) -> list[int]:
    return sorted({schema.version for schema in versions.values()}) or _missing(40401, "Subject")


@router.get("/subjects/{subject}/versions/{version}")
async def get_subject_version(subject: str, versions: Versions, version: str) -> VersionedSchema:
    schema = versions.get(version)
    return VersionedSchema(**vars(schema), subject=subject) if schema else _no_version(versions)


@router.get("/subjects/{subject}/versions/{version}/schema")
async def get_bare_schema(versions: Versions, version: str) -> dict[str, Any]:
    schema = versions.get(version)
    bare: dict[str, Any] = json.loads(schema.text) if schema else _no_version(versions)
    return bare


@router.get("/config")
async def get_registry_config() -> dict[str, str]:
    return {"compatibilityLevel": "FULL_TRANSITIVE"}


def _no_version(versions: dict[str, RegisteredSchema]) -> Any:
    return _missing(40402, "Version") if versions else _missing(40401, "Subject")


def _normalize(text: str) -> object:
    """Return a form of the schema that is the same however a client wrote it, or None."""
    try:
        return avro.schema.parse(text).to_json()
    except Exception:  # The parser raises many kinds, for text that is no schema.
        return None
