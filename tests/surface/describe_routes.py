"""Describes the routes of an OpenAPI document. The names of its schemas play no part."""


def describe_routes(document):
    return {
        f"{method.upper()} {path}": _route(_resolve(operation, document))
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }


def _resolve(node, document, within=()):
    """Replace each `$ref` by its schema. One that refers to itself is left empty."""
    if isinstance(node, list):
        return [_resolve(item, document, within) for item in node]
    if not isinstance(node, dict):
        return node
    resolved = {key: _resolve(value, document, within) for key, value in node.items()}
    if (reference := resolved.pop("$ref", None)) and reference not in within:
        schema = document["components"]["schemas"][reference.rpartition("/")[2]]
        return _resolve(schema, document, (*within, reference)) | resolved
    return resolved


def _route(operation):
    described = {
        f"{each['in']} {each['name']}": _input(each["schema"], each.get("required"))
        for each in operation.get("parameters", [])
    }
    if body := operation.get("requestBody"):
        described["body"] = _input(_json_schema(body), body.get("required"))
    responses = operation["responses"]
    described["statuses"] = sorted(responses)
    for status, response in responses.items():
        if status.startswith("2"):
            described[status] = _output(_json_schema(response))
    return described


def _json_schema(message):
    return message.get("content", {}).get("application/json", {}).get("schema", {})


def _variants(schema):
    options = schema.get("anyOf") or schema.get("oneOf")
    return [each for option in options for each in _variants(option)] if options else [schema]


def _choices(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum", [])


def _parts(schema):
    """Yield the name and schema of each part of an object or array, and whether it is required."""
    for name, field in schema.get("properties", {}).items():
        yield f".{name}", field, name in schema.get("required", ())
    for name, key in (("[]", "items"), (".*", "additionalProperties")):
        if isinstance(schema.get(key), dict):
            yield name, schema[key], None


def _input(schema, required):
    """What a caller may send. Types and choices are lists, which may grow."""
    variants = _variants(schema)
    described = {"types": sorted({variant.get("type", "any") for variant in variants})}
    if required:
        described["required"] = True
    if schema.get("default") is not None:
        described["default"] = schema["default"]
    if choices := [choice for variant in variants for choice in _choices(variant)]:
        described["choices"] = choices
    for variant in variants:
        described |= {name: _input(part, needed) for name, part, needed in _parts(variant)}
    return described


def _output(schema, always=True):
    """What a caller gets. Its type is one string, since a caller is not ready for another."""
    variants = _variants(schema)
    types = sorted({variant.get("type", "any") for variant in variants})
    kind = "|".join(types if always else [*types, "absent"])
    described = {}
    if choices := [choice for variant in variants for choice in _choices(variant)]:
        described["choices"] = choices
    for variant in variants:
        for name, part, needed in _parts(variant):
            described[name] = _output(part, needed is not False)
    return {"type": kind, **described} if described else kind
