"""One configuration file for several deployments.

The file's `sources` are shared. Under `environments.NAME.sources` it has what differs in one
deployment. The API sees only the document of one environment.
"""

from collections.abc import Mapping
from typing import Any

from tidegate.answers import Json
from tidegate.errors import Invalid

_KEY = "environments"


def resolve(file: Json, environment: str | None) -> Json:
    """Return an environment's document. Raises `Invalid` unless the file has that environment."""
    if (own := _own_sources(file, environment)) is None:
        return _without(file, _KEY)
    sources: Json = {}
    for key, source in _merged(_sources(file, ""), own).items():
        name = own.get(key, {}).get("name", key)
        if name in sources:
            raise Invalid(f"{_KEY}.{environment} has two sources with the name {name!r}")
        sources[name] = _moved(_without(source, "name") if key in own else source, key, name)
    return _without(file, _KEY) | {"sources": sources}


def refresh(file: Json, environment: str | None, deployed: Json) -> Json:
    """Return the file with a deployment's export in it.

    What the environment overrides stays as it is. So do the other environments, and the shared
    sources, mappings and publications that this deployment lacks.
    """
    if (own := _own_sources(file, environment)) is None:
        return deployed
    shared, own = dict(_sources(file, "")), dict(own)
    keys = {source.get("name", key): key for key, source in own.items()}
    for name, source in deployed.get("sources", {}).items():
        key = keys.get(name, name)
        source = _moved(source, name, key)
        if key in own and key not in shared:
            own[key] = ({} if key == name else {"name": name}) | source
        elif key == name and key in own and own[key].get("name", key) != key:
            raise Invalid(f"the deployment has a source {name}, which {environment} renames")
        else:
            old = shared.get(key, {})
            if publications := _table(old, "publications") | source.get("publications", {}):
                source = source | {"publications": publications}
            shared[key] = _unmerged(_with_mappings(source, old), old, own.get(key, {}))
    environments = file[_KEY] | {environment: {"sources": own} if own else {}}
    return deployed | {"sources": shared, _KEY: environments}


def _own_sources(file: Json, environment: str | None) -> dict[str, Json] | None:
    """Return what an environment overrides, or None if the file has no environments."""
    environments = _table(file, _KEY)
    if not environments:
        return None
    if environment is None or environment not in environments:
        wanted = f"and not {environment!r}" if environment else "so name one with --environment"
        raise Invalid(f"it has the environments {', '.join(environments)}, {wanted}")
    place = f"{_KEY}.{environment}"
    own = _table(environments, environment, f"{_KEY}.")
    if unknown := own.keys() - {"sources"}:
        raise Invalid(f"{place}.{min(unknown)} is unknown: an environment has only `sources`")
    sources = _sources(own, f"{place}.")
    for key, source in sources.items():
        if not isinstance(source.get("name", key), str):
            raise Invalid(f"{place}.sources.{key}.name must be text")
    return sources


def _sources(parent: Json, place: str) -> dict[str, Json]:
    sources = _table(parent, "sources", place)
    return {key: _table(sources, key, f"{place}sources.") for key in sources}


def _table(parent: Json, key: str, place: str = "") -> Json:
    if not isinstance(found := parent.get(key, {}), dict):
        raise Invalid(f"{place}{key} must be a table")
    return found


def _merged(shared: Json, own: Json) -> Json:
    """Merge tables field by field. Any other value, such as a list, is replaced whole."""
    both = (key for key in own if isinstance(own[key], dict) and isinstance(shared.get(key), dict))
    return shared | own | {key: _merged(shared[key], own[key]) for key in both}


def _unmerged(deployed: Json, shared: Json, own: Json) -> Json:
    """Return `deployed`, with the shared value again wherever `own` overrides that."""
    result = dict(deployed)
    for key, value in own.items():
        if isinstance(value, dict) and isinstance(shared.get(key), dict):
            result[key] = _unmerged(deployed.get(key, {}), shared[key], value)
        elif key in shared:
            result[key] = shared[key]
        elif isinstance(value, dict) and (rest := _unmerged(deployed.get(key, {}), {}, value)):
            result[key] = rest
        else:
            result.pop(key, None)
    return result


def _with_mappings(deployed: Json, shared: Json) -> Json:
    """Return a deployed source, with the shared mappings of schemas that it has not met."""

    def by_schema(source: Json) -> dict[str, Json]:
        try:
            return {
                repr([each.get(key) for key in ("source_table", "schema_hash", "kind")]): each
                for each in source.get("mappings", [])
            }
        except (AttributeError, TypeError):
            raise Invalid("a source's mappings must be a list of tables") from None

    mappings = list((by_schema(shared) | by_schema(deployed)).values())
    return deployed | {"mappings": mappings} if mappings else deployed


def _moved(value: Any, old: str, new: str) -> Any:
    """Have a source's publications read the schema `new` in place of `old`."""
    match value:
        case {"from": str(relation), "key": _} if relation.startswith(f"{old}."):
            return value | {"from": new + relation.removeprefix(old)}
        case dict():
            return {key: _moved(each, old, new) for key, each in value.items()}
        case list():
            return [_moved(each, old, new) for each in value]
    return value


def _without(table: Mapping[str, Any], key: str) -> Json:
    return {name: value for name, value in table.items() if name != key}
