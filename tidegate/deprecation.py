"""An import hook that keeps the old paths in `tidegate.moved` working, with a warning.

An old module's path gives the new module itself, so classes and patches are shared between the
two. A module that has lost a name gets a `__getattr__` that finds it.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from tidegate.moved import MODULES, NAMES

_MODULES = {f"tidegate.{old}": f"tidegate.{new}" for old, new in MODULES.items()}


def install_import_hook() -> None:
    """Put the hook ahead of Python's own finders."""
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def __init__(self) -> None:
        self._lost_names: dict[str, dict[str, str]] = {}
        for old in NAMES:
            module, _, name = f"tidegate.{old}".rpartition(".")
            self._lost_names.setdefault(_MODULES.get(module, module), {})[name] = old

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in _MODULES:
            return ModuleSpec(name, _AliasLoader())  # type: ignore[arg-type]
        if name in self._lost_names and (spec := PathFinder.find_spec(name, path)):
            spec.loader = _ForwardingLoader(name, str(spec.origin), self._lost_names[name])
            return spec
        return None


class _AliasLoader:
    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make a plain module, which `exec_module` replaces."""

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__
        _warn(old, _MODULES[old])
        sys.modules[old] = import_module(_MODULES[old])


class _ForwardingLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, lost_names: dict[str, str]) -> None:
        super().__init__(name, path)
        self._lost_names = lost_names

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = self._find_name
        super().exec_module(module)

    def _find_name(self, name: str) -> object:
        if (old := self._lost_names.get(name)) is None:
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
        new = f"tidegate.{NAMES[old]}"
        _warn(f"tidegate.{old}", new)
        module, _, attribute = new.rpartition(".")
        return getattr(import_module(module), attribute)


def _warn(old: str, new: str) -> None:
    warnings.warn(f"{old} is now {new}", DeprecationWarning, stacklevel=3)
