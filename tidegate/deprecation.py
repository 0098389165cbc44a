"""Keeps the old paths in `tidegate.moved` working, with a warning.

An old module's path gives the new module itself, so classes and patches are shared between the
two. A module that has lost a name or a submodule gets a `__getattr__` that finds it, and so must
not define its own.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from tidegate.moved import MODULES, NAMES

_MODULES = {f"tidegate.{old}": f"tidegate.{new}" for old, new in MODULES.items()}
_NAMES = {f"tidegate.{old}": f"tidegate.{new}" for old, new in NAMES.items()}


def _lost_attributes() -> dict[str, dict[str, str]]:
    """Return, for each of today's modules, the old path of each attribute that it has lost."""
    lost: dict[str, dict[str, str]] = {}
    for old in (*_MODULES, *_NAMES):
        module, _, name = old.rpartition(".")
        lost.setdefault(_MODULES.get(module, module), {})[name] = old
    return lost


_LOST = _lost_attributes()


def find_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Find a module that moved, or one that something moved out of. Python finds the others."""
    if name in _MODULES:
        return ModuleSpec(name, _AliasLoader())  # type: ignore[arg-type]
    if name in _LOST and (spec := PathFinder.find_spec(name, path)) and spec.loader:
        spec.loader = _ForwardingLoader(spec.loader, _LOST[name])  # type: ignore[assignment]
        return spec
    return None


class _AliasLoader:
    """Registers the new module under the old path."""

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make a plain module, which `exec_module` replaces."""

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__
        _warn(old, _MODULES[old])
        sys.modules[old] = import_module(_MODULES[old])


class _ForwardingLoader:
    """Wraps a module's own loader, and gives the module a `__getattr__` for what it has lost."""

    def __init__(self, loader: Any, lost: dict[str, str]) -> None:
        self._loader, self._lost = loader, lost

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(self._find_attribute, module)
        self._loader.exec_module(module)

    def _find_attribute(self, module: ModuleType, name: str) -> object:
        if name == "__all__" and (lost := self._names_for_star_import()):
            return [*(own for own in vars(module) if not own.startswith("_")), *lost]
        if (old := self._lost.get(name)) is None:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        if old in _MODULES:
            return import_module(old)
        _warn(old, _NAMES[old])
        new_module, _, new_name = _NAMES[old].rpartition(".")
        return getattr(import_module(new_module), new_name)

    def _names_for_star_import(self) -> list[str]:
        """List the lost names whose old module is in use. Other programs need no warning."""
        return [
            name
            for name, old in self._lost.items()
            if old in _NAMES and old.rpartition(".")[0] in sys.modules
        ]


def _warn(old: str, new: str) -> None:
    """Warn at the line that used the old path: the nearest one outside this hook and importlib."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith((__name__, "importlib")):
        # `warn` passes over the frames of importlib's bootstrap by itself.
        level += "importlib._bootstrap" not in frame.f_code.co_filename
        frame = frame.f_back
    warnings.warn(f"{old} is now {new}", DeprecationWarning, stacklevel=level)
