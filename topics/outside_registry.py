"""Registers schemas with a Confluent-compatible registry."""

import httpx

from tidegate.errors import Unavailable
from tidegate.schemas.registry import RegisteredSchema

_HEADERS = {"Content-Type": "application/vnd.schemaregistry.v1+json"}


def register_schema(url: str, schema: RegisteredSchema) -> int:
    """Register a schema, and return its id there. `url` may hold a user and password."""
    try:
        with httpx.Client(base_url=url, headers=_HEADERS, timeout=5) as client:
            path = f"/subjects/{schema.subject}/versions"
            answer = client.post(path, json={"schema": schema.text})
        if answer.status_code != httpx.codes.OK:
            raise ValueError(f"{answer.status_code} for {schema.subject}: {answer.text[:200]}")
        return int(answer.json()["id"])
    except (httpx.TransportError, ValueError, KeyError, TypeError) as error:
        raise Unavailable(f"the schema registry (TIDEGATE_SCHEMA_REGISTRY_URL): {error}") from None
