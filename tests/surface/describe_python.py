"""Describes the modules, names and signatures of whichever `tidegate` is importable."""

import ast
import dataclasses
import enum
import inspect
import typing
from datetime import timedelta
from importlib import import_module
from pathlib import Path

import msgspec

import tidegate

PACKAGE = Path(tidegate.__file__).parent
PUBLIC_PARTS = {"client", "errors", "local", "schemas", "settings", "testing", "topics"}
PROTOCOL_METHODS = {"__enter__", "__exit__", "__iter__"}


def source_files(folder=PACKAGE, package="tidegate"):
    """Each module's file, by module name. Unlike `rglob`, it follows links to folders."""
    files = {}
    for path in sorted(folder.iterdir()):
        if (path / "__init__.py").exists():
            files |= source_files(path, f"{package}.{path.name}")
        elif path.suffix == ".py":
            files[package if path.stem == "__init__" else f"{package}.{path.stem}"] = path
    return files


def declared_surface():
    """The `__all__` of each public module."""
    return {
        module: list(import_module(module).__all__)
        for module, file in source_files().items()
        if PUBLIC_PARTS & set(module.split(".")[1:2]) and b"\n__all__ = " in file.read_bytes()
    }


def describe_surface(surface):
    """Describe those of these names, given by module, that exist."""
    modules = {name: import_module(name) for name in surface if name in source_files()}
    return {
        name: {n: describe(getattr(module, n)) for n in surface[name] if hasattr(module, n)}
        for name, module in modules.items()
    }


def describe(thing):
    if typing.get_origin(thing):
        return _describe_alias(thing)
    if inspect.isclass(thing):
        return _describe_class(thing)
    if callable(thing):
        return {"parameters": _parameters(inspect.unwrap(thing))}
    return describe_value(thing)


def describe_value(value):
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes | timedelta):
        return repr(value)
    if isinstance(value, tuple | list | frozenset):
        return sorted(getattr(item, "name", None) or _name_or_value(item) for item in value)
    if dataclasses.is_dataclass(value):
        # A summary is prose, and may be reworded.
        return {name: describe_value(v) for name, v in vars(value).items() if name != "summary"}
    return f"<{type(value).__name__}>"


def _name_or_value(item):
    return item.__name__ if inspect.isclass(item) else describe_value(item)


def _describe_alias(alias):
    """A type alias, as its members: a `Literal` or a union may gain some and lose none."""
    members = typing.get_args(alias)
    return {"alias": sorted(m if isinstance(m, str) else _type_name(m) for m in members)}


def _type_name(kind):
    return getattr(kind, "__name__", type(kind).__name__)


def _describe_class(cls):
    if issubclass(cls, enum.Enum):
        return {"members": {member.name: member.value for member in cls}}
    ours = [base for base in cls.__mro__ if base.__module__.startswith(("tidegate.", "tests."))]
    described = {
        "bases": [b.__name__ for b in cls.__mro__[1:-1] if b in ours or issubclass(b, Exception)],
        "attributes": sorted({name for base in ours for name in _attributes(base)}),
        "methods": {},
    }
    if not issubclass(cls, Exception) or inspect.isfunction(cls.__init__):
        described["parameters"] = _parameters(cls)
    if issubclass(cls, msgspec.Struct):
        fields = msgspec.structs.fields(cls)
        described["encoded_as"] = {f.name: f.encode_name for f in fields if f.name != f.encode_name}
    for name in sorted({name for base in ours for name in vars(base)}):
        member = getattr(cls, name, None)
        if name.startswith("_") and name not in PROTOCOL_METHODS:
            continue
        if inspect.isfunction(member) or inspect.ismethod(member):
            described["methods"][name] = _parameters(member)
        elif name.isupper():
            described[name] = describe_value(member)
    return {key: value for key, value in described.items() if value or key == "parameters"}


def _attributes(cls):
    """Fields, properties, and whatever a method assigns to `self`."""
    names = [*inspect.get_annotations(cls)]
    names += [name for name, member in vars(cls).items() if isinstance(member, property)]
    for node in ast.walk(ast.parse(inspect.getsource(cls))):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                names.append(node.attr)
    return [name for name in names if not name.startswith("_")]


def _parameters(function):
    described = {}
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        kind = parameter.kind
        if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            described["*" if kind is parameter.VAR_POSITIONAL else "**"] = {}
        elif not parameter.name.startswith("_"):
            facts = {} if kind is parameter.KEYWORD_ONLY else {"position": position}
            if parameter.default is parameter.empty:
                facts["required"] = True
            else:
                facts["default"] = describe_value(parameter.default)
            name = f"#{position}" if kind is parameter.POSITIONAL_ONLY else parameter.name
            described[name] = facts
    return described
