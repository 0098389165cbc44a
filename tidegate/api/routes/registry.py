"""The read-only routes of a Confluent schema registry, so that stock deserializers just work."""

import json
from typing import Any

import avro.schema
from fastapi import APIRouter
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from tidegate.schemas.registry import RegisteredSchema, registered_schemas


class RegistryError(BaseModel):
    """An error in the form that a registry's clients expect, in place of problem details."""

    error_code: int
    message: str


class SchemaText(BaseModel):
    text: str = Field(serialization_alias="schema")


class SchemaLookup(BaseModel):
    # Anybody may ask, so the text that is parsed is short. Tidegate's are a few kilobytes.
    text: str = Field(alias="schema", max_length=100_000)


class SubjectVersion(BaseModel):
    subject: str
    version: int


class VersionedSchema(SubjectVersion, SchemaText):
    id: int


router = APIRouter(
    prefix="/registry", tags=["schema registry"], responses={404: {"model": RegistryError}}
)


def _missing(code: int, what: str) -> Any:
    return JSONResponse({"error_code": code, "message": f"{what} not found"}, 404)


def _by_id(id: int) -> RegisteredSchema | None:
    return next((schema for schema in registered_schemas() if schema.id == id), None)


def _versions(subject: str) -> dict[str, RegisteredSchema]:
    found = {str(each.version): each for each in registered_schemas() if each.subject == subject}
    return found | dict.fromkeys(("latest", "-1"), found[str(len(found))]) if found else {}


@router.get("/schemas/types")
async def list_schema_types() -> list[str]:
    return ["AVRO"]


@router.get("/schemas/ids/{id}")
async def get_schema(id: int) -> SchemaText:
    schema = _by_id(id)
    return SchemaText(text=schema.text) if schema else _missing(40403, "Schema")


@router.get("/schemas/ids/{id}/versions")
async def list_schema_uses(id: int) -> list[SubjectVersion]:
    schema = _by_id(id)
    uses = [SubjectVersion(subject=schema.subject, version=schema.version)] if schema else None
    return uses or _missing(40403, "Schema")


@router.get("/subjects")
async def list_subjects() -> list[str]:
    return sorted({schema.subject for schema in registered_schemas()})


@router.post("/subjects/{subject}")
def look_up_schema(subject: str, body: SchemaLookup) -> VersionedSchema:
    """Find a schema's version, as Kafka Connect's converter does. This registers nothing."""
    versions, wanted = _versions(subject), _normalize(body.text)
    for schema in versions.values():
        if _normalize(schema.text) == wanted:
            return VersionedSchema(**vars(schema), subject=subject)
    missing: VersionedSchema = _missing(40403, "Schema") if versions else _no_version(subject)
    return missing


@router.get("/subjects/{subject}/versions")
async def list_subject_versions(subject: str) -> list[int]:
    versions = sorted({schema.version for schema in _versions(subject).values()})
    return versions or _missing(40401, "Subject")


@router.get("/subjects/{subject}/versions/{version}")
async def get_subject_version(subject: str, version: str) -> VersionedSchema:
    schema = _versions(subject).get(version)
    return VersionedSchema(**vars(schema), subject=subject) if schema else _no_version(subject)


@router.get("/subjects/{subject}/versions/{version}/schema")
async def get_bare_schema(subject: str, version: str) -> dict[str, Any]:
    schema = _versions(subject).get(version)
    bare: dict[str, Any] = json.loads(schema.text) if schema else _no_version(subject)
    return bare


@router.get("/config")
async def get_registry_config() -> dict[str, str]:
    return {"compatibilityLevel": "FULL_TRANSITIVE"}


def _no_version(subject: str) -> Any:
    return _missing(40402, "Version") if _versions(subject) else _missing(40401, "Subject")


def _normalize(text: str) -> object:
    """Return a form of the schema that is the same however a client wrote it, or None."""
    try:
        return avro.schema.parse(text).to_json()
    except Exception:  # The parser raises many kinds, for text that is no schema.
        return None
