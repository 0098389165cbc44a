"""Tidegate mirrors SQLite tables from fleets of devices into Postgres."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec

__version__ = "0.1.0"

# The hook's own modules, and those that pytest loads in every run, which must stay cheap.
_NEVER_MOVED = ("deprecation", "moved", "testing", "testing.plugin")


class _OldPaths:
    """The import hook for moved modules and names. It loads `deprecation` when first needed."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        if package != __name__ or not module or module in _NEVER_MOVED:
            return None
        from tidegate.deprecation import find_spec

        return find_spec(name, path)


if not any(type(finder).__module__ == __name__ for finder in sys.meta_path):
    sys.meta_path.insert(0, _OldPaths())
