"""Packs the agent into one file that runs on Python 3.9+ with nothing installed."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tidegate.files import write_durably

from ..errors import DeviceError

# Each package or module that goes in, and its name there. Python has tomllib only from 3.11.
_PACKAGES = {
    "tidegate.device": "tidegate_device",
    "tidegate.wire": "tidegate/wire",
    "tidegate.files": "tidegate/files.py",
    "paho.mqtt": "paho/mqtt",
    "tomllib": "tomllib",
}

_MAIN = """\
import sys

if sys.version_info < (3, 9):
    sys.exit("tidegate-device needs Python 3.9 or newer")

from tidegate_device.cli import main

main()
"""


def write_bundle(path: Path | str) -> None:
    """Write the executable zipapp. The same sources give the same bytes. Raises OSError."""
    path = Path(path)
    files = {"__main__.py": _MAIN.encode(), "paho/__init__.py": b"", "tidegate/__init__.py": b""}
    files.update(_sources())
    files.update(_licences())
    packed = io.BytesIO()
    packed.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    write_durably(path, packed.getvalue())
    if path.is_file():
        path.chmod(0o755)


def _sources() -> Iterator[tuple[str, bytes]]:
    for package, place in _PACKAGES.items():
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            raise DeviceError(f"making the bundle needs the package {package}")
        if spec.submodule_search_locations is None:
            yield place, Path(spec.origin).read_bytes()
            continue
        root = Path(spec.origin).parent
        for file in root.rglob("*"):
            if file.suffix in (".py", ".sql", ".service"):
                yield f"{place}/{file.relative_to(root).as_posix()}", file.read_bytes()


def _licences() -> Iterator[tuple[str, bytes]]:
    for file in importlib.metadata.files("paho-mqtt") or ():
        if "licen" in str(file).lower():
            yield f"paho/{file.name}", file.read_binary()
