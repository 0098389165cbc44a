"""The project itself uses no old path.

pytest makes the warning an error, but only in its own process. This reads the files, so it also
covers roles, scripts in strings, docs, and the device's bundle, which has no import hook.
"""

import ast
import re
from contextlib import suppress
from importlib.util import resolve_name

import pytest

from tests.surface.describe_python import source_files
from tests.surface.snapshots import ROOT
from tidegate.moved import MODULES, NAMES

# A renamed name is also found, with a warning, in its module's new place.
OLD_PATHS = {f"tidegate.{old}" for old in (*MODULES, *NAMES)} | {
    f"tidegate.{MODULES.get(module, module)}.{name}"
    for module, _, name in (old.rpartition(".") for old in NAMES)
}
FOLDERS = ("benchmarks", "compose", "docs", "examples", "tests")
SUFFIXES = (".py", ".md", ".toml", ".yml")
ABOUT_OLD_PATHS = ("tests/surface/", "docs/reference/python.md")


def old_paths_in(text, package=""):
    paths = set(re.findall(r"\btidegate(?:\.\w+)+", text))
    with suppress(SyntaxError, ValueError):
        paths |= set(_paths_in_code(ast.parse(text), package))
    for module, names in re.findall(r"from (tidegate[\w.]*) import (\w+(?:, \w+)*)", text):
        paths |= {f"{module}.{name}" for name in names.split(", ")}
    prefixes = {path.rsplit(".", cut)[0] for path in paths for cut in range(path.count("."))}
    return sorted(prefixes & OLD_PATHS)


def _paths_in_code(tree, package):
    nodes, imported = list(ast.walk(tree)), {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                imported[alias.asname or alias.name] = path = f"{module}.{alias.name}"
                yield path
    for node in nodes:
        match node:
            case ast.Attribute(value=ast.Name(id=name)) if name in imported:
                yield f"{imported[name]}.{node.attr}"


def test_no_file_uses_an_old_path():
    packages = {
        file: module if file.stem == "__init__" else module.rpartition(".")[0]
        for module, file in source_files().items()
    }
    others = [*ROOT.glob("*"), *(file for name in FOLDERS for file in (ROOT / name).rglob("*"))]
    files = [
        file
        for file in others
        if file.suffix in SUFFIXES
        and not str(file.relative_to(ROOT)).startswith(ABOUT_OLD_PATHS)
        and ".venv" not in file.relative_to(ROOT).parts
    ]
    found = {
        str(file): paths
        for file in (*packages, *files)
        if (paths := old_paths_in(file.read_text(), packages.get(file, "")))
    }
    assert found == {}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import tidegate.store.work", ["store.work"]),
        ("from tidegate.store import (\n    devices,\n    work,\n)", ["store.work"]),
        ("from .sqlite import rows\nfrom . import survey", ["device.survey"]),
        ("run(['python', '-c', 'from tidegate.store import devices, work'])", ["store.work"]),
        ("patch('tidegate.store.work.thing')", ["store.work"]),
        ("from tidegate.pipeline import unit_of_work as u\nu.Work", ["pipeline.unit_of_work.Work"]),
        ("from tidegate.store import devices\nimport tidegate.store.workers", []),
    ],
)
def test_each_way_to_use_one_is_found(text, expected):
    assert old_paths_in(text, "tidegate.device") == [f"tidegate.{path}" for path in expected]
