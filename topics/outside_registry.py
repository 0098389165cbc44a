"""Registers the events' schemas with a Confluent-compatible registry."""

from collections.abc import Sequence

import httpx

from tidegate.errors import Unavailable
from tidegate.schemas.registry import RegisteredSchema, latest_schemas

_HEADERS = {"Content-Type": "application/vnd.schemaregistry.v1+json"}


def register_schemas(url: str, schemas: Sequence[RegisteredSchema] = ()) -> dict[str, int]:
    """Register schemas, by default the events', and return their ids by topic.

    `url` may hold a user and password.
    """
    ids = {}
    try:
        with httpx.Client(base_url=url, headers=_HEADERS, timeout=5) as client:
            for schema in schemas or latest_schemas().values():
                answer = client.post(
                    f"/subjects/{schema.subject}/versions", json={"schema": schema.text}
                )
                if answer.status_code != httpx.codes.OK:
                    raise ValueError(
                        f"{answer.status_code} for {schema.subject}: {answer.text[:200]}"
                    )
                ids[schema.topic] = int(answer.json()["id"])
    except (httpx.TransportError, ValueError, KeyError, TypeError) as error:
        raise Unavailable(f"the schema registry (TIDEGATE_SCHEMA_REGISTRY_URL): {error}") from None
    return ids
