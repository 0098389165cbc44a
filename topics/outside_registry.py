"""Registers the events' schemas with a Confluent-compatible registry."""

import httpx

from tidegate.errors import Unavailable
from tidegate.schemas.registry import latest_schemas

_HEADERS = {"Content-Type": "application/vnd.schemaregistry.v1+json"}


def register_schemas(url: str) -> dict[str, int]:
    """Register each topic's schema, and return the ids. `url` may hold a user and password."""
    ids = {}
    try:
        with httpx.Client(base_url=url, headers=_HEADERS, timeout=5) as client:
            for topic, schema in latest_schemas().items():
                answer = client.post(
                    f"/subjects/{schema.subject}/versions", json={"schema": schema.text}
                )
                if answer.status_code != httpx.codes.OK:
                    raise ValueError(
                        f"{answer.status_code} for {schema.subject}: {answer.text[:200]}"
                    )
                ids[topic] = int(answer.json()["id"])
    except (httpx.TransportError, ValueError, KeyError, TypeError) as error:
        raise Unavailable(f"the schema registry (TIDEGATE_SCHEMA_REGISTRY_URL): {error}") from None
    return ids
