"""What the built-in publications hold: a policy's agent settings, and what devices keep back."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from psycopg.sql import SQL

from tidegate.db.connections import Connection, as_json, load_queries
from tidegate.errors import Invalid
from tidegate.publications.reading import Tables
from tidegate.publications.rules import DEVICE_NAME, Publication, Shape
from tidegate.sources.agent_policy import AgentPolicy, AgentSettings
from tidegate.sources.store import get_source
from tidegate.wire.releases import MAX_ROW_BYTES
from tidegate.wire.settings import SETTINGS, Settings, part_of
from tidegate.wire.values import json_text

_SQL = load_queries(__name__)

_LEFT_OUT = Shape(
    "_tidegate_left_out", [("table", "text"), ("schema", "text"), ("columns", "text")], [0, 1]
)

_Row = tuple[Shape, str, list[object]]
"""Its table, its scope and its values."""


def built_in_tables(connection: Connection, publication: Publication) -> Tables:
    """Raises `Invalid` for settings that are too large."""
    policy = get_source(connection, publication.source).policy.agent or AgentPolicy()
    if publication.name == SETTINGS:
        shapes, rows = _layers(policy, "_tidegate_settings", AgentSettings.layer)
        if not all(map(_fits, rows)):
            whose = "a source, label or device"
            raise Invalid(f"the settings of {whose} have over {MAX_ROW_BYTES} bytes")
        return _tables(shapes, rows)
    shapes, rows = _layers(policy, "_tidegate_excluded", _exclusions_of)
    filled = {shape.name for shape, _, _ in rows}
    shapes = [_LEFT_OUT, *(each for each in shapes if each.name in filled)]
    return _tables(shapes, [*_left_out_rows(connection, publication), *rows])


def _layers(
    policy: AgentPolicy, prefix: str, content: Callable[[AgentSettings], Settings | None]
) -> tuple[list[Shape], list[_Row]]:
    """Return a table for the source, each label and the devices' names, and their rows."""
    by_name = {name: own for name, own in (policy.devices or {}).items() if own}
    for_all: dict[str | None, dict[str, AgentSettings]] = {None: {"": policy}}
    shapes, rows = [], list[_Row]()
    for label, layers in (*for_all.items(), *policy.by_label().items(), (DEVICE_NAME, by_name)):
        name = f"{prefix}_{label}" if label else prefix
        shapes.append(shape := Shape(name, [("id", "integer"), ("settings", "text")], [0], label))
        for scope, own in layers.items():
            if (settings := content(own)) is not None:
                rows.append((shape, scope, [0, json_text(settings)]))
    return shapes, rows


def _exclusions_of(own: AgentSettings) -> Settings | None:
    return part_of(own.layer(), exclusions=True) or None


def _left_out_rows(connection: Connection, publication: Publication) -> Iterable[_Row]:
    """A device knows a schema by its hash, so all reviews with that hash have to agree."""
    ignored = defaultdict[tuple[str, str], list[set[str]]](list)
    values = {"source_id": publication.source_id, "source": publication.source}
    for table, schema_hash, names in connection.execute(_SQL["left_out"], values):
        ignored[table, schema_hash].append(set(names))
    rows: list[_Row] = [
        (_LEFT_OUT, "", [*schema, json_text(sorted(names))])
        for schema, each in ignored.items()
        if (names := set.intersection(*each))
    ]
    return filter(_fits, rows)


def _fits(row: _Row) -> bool:
    return len(json_text(row[2]).encode()) <= MAX_ROW_BYTES


def _tables(shapes: list[Shape], rows: Iterable[_Row]) -> Tables:
    listed = [
        [shape.name, scope, json_text([values[place] for place in shape.key]), json_text(values)]
        for shape, scope, values in rows
    ]
    return Tables(shapes, SQL(_SQL["rows"].decode()).format(rows=as_json(listed)), [], [], {})
