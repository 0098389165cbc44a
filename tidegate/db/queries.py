"""Loads the named statements of an SQL file. Each begins at a line `-- name: …`."""

import re
from importlib.resources import files


def load_queries(module: str) -> dict[str, bytes]:
    """Read the SQL file beside a module: `store.sql` for `tidegate.reviews.store`."""
    package, _, name = module.rpartition(".")
    text = (files(package) / f"{name}.sql").read_text(encoding="utf-8")
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return {name: body.strip().encode() for name, body in zip(parts[::2], parts[1::2], strict=True)}
