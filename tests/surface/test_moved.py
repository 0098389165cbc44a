"""Every module and name of a release imports from its old path, with a warning if it moved."""

import importlib
import pickle
import re
import subprocess
import sys
import warnings
from contextlib import contextmanager
from importlib import import_module

import pytest

import tidegate
from tests.surface.describe_python import source_files
from tests.surface.snapshots import REMOVED, ROOT, SNAPSHOTS
from tidegate import moved
from tidegate.mapping.model import ColumnType, MappedColumn

MODULES = {f"tidegate.{old}": f"tidegate.{new}" for old, new in moved.MODULES.items()}
NAMES = {f"tidegate.{old}": f"tidegate.{new}" for old, new in moved.NAMES.items()}
RELEASED = {
    path
    for snapshot in SNAPSHOTS.values()
    for module, names in snapshot["names"].items()
    for path in (module, *(f"{module}.{name}" for name in names))
}
PROGRAM = "<a program>"


@contextmanager
def old_imports():
    """Collect warnings, and then forget the old paths, so that their next import warns again."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            warnings.filterwarnings("always", r"tidegate\.")
            yield caught
    finally:
        for old in MODULES.keys() & sys.modules.keys():
            package, _, name = old.rpartition(".")
            vars(sys.modules[package]).pop(name, None)
        for old in MODULES:
            sys.modules.pop(old, None)


def run(line, **variables):
    """Run a line of a program. Return its variables and its warnings, which must point at it."""
    with old_imports() as caught:
        exec(compile(f"\n{line}", PROGRAM, "exec"), variables)
    for warning in caught:
        assert (warning.category, warning.filename, warning.lineno) == (
            DeprecationWarning,
            PROGRAM,
            2,
        )
    return variables, {str(warning.message) for warning in caught}


def imports(path):
    with old_imports():
        module, _, name = path.rpartition(".")
        try:
            if path.endswith("__main__"):  # Importing it would run it.
                return path in source_files()
            return (module and hasattr(import_module(module), name)) or bool(import_module(path))
        except ModuleNotFoundError:
            return False


def is_removed(path):
    return path in REMOVED or path.rpartition(".")[0] in REMOVED


def test_every_released_module_and_name_imports():
    lost = [path for path in sorted(RELEASED) if not is_removed(path) and not imports(path)]
    assert not lost, "\n".join(["add to tidegate/moved.py, or else to removed.toml:", *lost])


@pytest.mark.parametrize("release", SNAPSHOTS)
def test_a_star_import_gives_the_released_names_unless_the_module_declares_its_own(release):
    lost = []
    for module, names in SNAPSHOTS[release]["names"].items():
        if names and not is_removed(module):
            variables, _ = run(f"from {module} import *")
            if "__all__" not in vars(import_module(MODULES.get(module, module))):
                lost += [f"{module}.{name}" for name in names if name not in variables]
    assert [path for path in lost if not is_removed(path)] == []


@pytest.mark.parametrize(
    "line",
    [
        "import {old} as found",
        "from {package} import {name} as found",
        "import {old}; found = {old}",
        "import {package}; found = {old}",
        "import importlib; found = importlib.import_module('{old}')",
    ],
)
def test_a_moved_module_is_the_new_one_and_warns(line):
    for old, new in MODULES.items():
        package, _, name = old.rpartition(".")
        variables, said = run(line.format(old=old, package=package, name=name))
        assert variables["found"] is import_module(new)
        assert variables["found"].__spec__.name == new
        assert f"{old} is now {new}" in said


@pytest.mark.parametrize(
    "line",
    [
        "from {module} import {name} as found",
        "import {module}; found = {module}.{name}",
        "found = loads(b'c{module}\\n{name}\\n.')",
    ],
)
def test_a_moved_name_is_the_new_object_and_warns(line):
    for old, new in NAMES.items():
        module, _, name = old.rpartition(".")
        variables, said = run(line.format(module=module, name=name), loads=pickle.loads)
        new_module, _, new_name = new.rpartition(".")
        assert variables["found"] is vars(import_module(new_module))[new_name], old
        # A module that still imports the name has it as its own, and only its path can warn.
        if module in MODULES and name in vars(import_module(MODULES[module])):
            assert f"{module} is now {MODULES[module]}" in said
        else:
            assert f"{old} is now {new}" in said


def test_a_pickled_instance_loads_by_its_old_path():
    column = MappedColumn("Taken", "taken", ColumnType.TIMESTAMP)
    old = pickle.dumps(column, 0).replace(b"tidegate.mapping.model", b"tidegate.lineage.mapping")
    variables, said = run("found = loads(old)", loads=pickle.loads, old=old)
    assert variables["found"] == column
    assert said == {"tidegate.lineage.mapping is now tidegate.mapping.model"}


def test_no_line_of_the_table_is_dead():
    assert (MODULES.keys() | NAMES.keys()) - RELEASED == set(), "no release had these"
    assert MODULES.keys() & source_files().keys() == set(), "the table hides these modules"
    targets = {*MODULES.values(), *(new.rpartition(".")[0] for new in NAMES.values())}
    assert targets - source_files().keys() == set(), "the table must point at today's modules"


def test_what_is_listed_as_removed_was_internal_and_is_gone():
    public = {
        path
        for snapshot in SNAPSHOTS.values()
        for module, names in snapshot["offer"]["python"].items()
        for path in (module, *(f"{module}.{name}" for name in names))
    }
    files = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.py")]
    documented = set(re.findall(r"tidegate(?:\.\w+)+", " ".join(f.read_text() for f in files)))
    assert REMOVED.keys() - RELEASED == set(), "no release had these"
    assert REMOVED.keys() & (public | documented) == set(), "these are public"
    assert [path for path in REMOVED if imports(path)] == [], "these still import"
    assert [path for path, reason in REMOVED.items() if not reason.strip()] == []


def test_new_paths_do_not_warn():
    for new in MODULES.values():
        assert run(f"import {new}")[1] == set()
    assert run("from tidegate.connectors.flow_control import *")[1] == set()


def test_what_never_existed_fails_as_usual():
    with pytest.raises(ModuleNotFoundError, match=r"tidegate\.store\.nothing"):
        run("import tidegate.store.nothing")
    with pytest.raises(ImportError, match="cannot import name 'Nothing'"):
        run("from tidegate.store.work import Nothing")


def test_an_old_path_is_an_error_in_this_suite():
    with pytest.raises(DeprecationWarning, match=r"tidegate\.store\.work is now"):
        import_module("tidegate.store.work")
    assert "tidegate.store.work" not in sys.modules


def test_reloading_the_package_adds_no_second_hook():
    before = len(sys.meta_path)
    importlib.reload(tidegate)
    assert len(sys.meta_path) == before


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    return done.returncode, done.stderr


def test_importing_the_package_is_silent():
    assert python("-W", "error", "-c", "import tidegate, tidegate.client") == (0, "")


def test_a_script_shows_the_warning_with_no_option(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import importlib\nimportlib.import_module('tidegate.lineage.times')\n")
    status, said = python(script)
    assert status == 0
    assert said.startswith(f"{script}:2: DeprecationWarning: tidegate.lineage.times is now ")
