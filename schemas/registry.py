"""The Avro schemas in `avro/`, as a schema registry would list them.

A file is named `<id>-<topic>.avsc`. Records on Kafka refer to that id, so a released file never
changes: a new version of a schema is a new file with the next id.

To add a field, copy the topic's newest file and give the field a `default` and a `doc`. Add it
with a default to the class in events.py, and write the AsyncAPI document again.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

__all__ = ["RegisteredSchema", "latest_schemas", "registered_schemas"]


@dataclass(frozen=True)
class RegisteredSchema:
    """One version of a topic's Avro schema."""

    id: int
    topic: str
    version: int
    text: str

    @property
    def subject(self) -> str:
        return f"{self.topic}-value"


@cache
def registered_schemas() -> tuple[RegisteredSchema, ...]:
    """Return every schema, in order of id."""
    schemas = []
    versions: Counter[str] = Counter()
    for file in sorted((files("tidegate.schemas") / "avro").iterdir(), key=lambda file: file.name):
        number, _, topic = file.name.removesuffix(".avsc").partition("-")
        versions[topic] += 1
        text = file.read_text(encoding="utf-8")
        schemas.append(RegisteredSchema(int(number), topic, versions[topic], text))
    return tuple(schemas)


def latest_schemas() -> dict[str, RegisteredSchema]:
    """Return the newest schema of each topic, by topic."""
    return {schema.topic: schema for schema in registered_schemas()}
