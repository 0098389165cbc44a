"""Loads the named statements of an SQL file. Each begins at a line `-- name: …`."""

import re
from importlib.resources import files


def load_queries(module: str, package: str = "tidegate.store") -> dict[str, bytes]:
    """Read `sql/<module>.sql` in the package's folder."""
    text = (files(package) / "sql" / f"{module}.sql").read_text(encoding="utf-8")
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return {name: body.strip().encode() for name, body in zip(parts[::2], parts[1::2], strict=True)}
