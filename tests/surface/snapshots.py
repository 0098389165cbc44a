"""The releases' snapshots, and the rule by which today's code is compared with one."""

import json
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDER = Path(__file__).with_name("releases")
SNAPSHOTS = {file.stem: json.loads(file.read_bytes()) for file in sorted(FOLDER.glob("*.json"))}
BREAKS = tomllib.loads(Path(__file__).with_name("breaks.toml").read_text())


def breaking_changes(old, new, path=""):
    """List the ways in which `new` fails a program that was written for `old`.

    An object may gain keys and a list may gain items. Every other value must stay the same.
    `"required": true` marks an input: it may be dropped, and may appear only inside something new.
    """
    if isinstance(old, list) and isinstance(new, list):
        return [f"{path}: {item} is gone" for item in old if item not in new]
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{path}: was {old!r}, is {new!r}"]
    found = []
    for key in old | new:
        where = f"{path} {key}".strip()
        if _is_required(new.get(key)) and not _is_required(old.get(key)):
            found.append(f"{where}: is newly required")
        elif key in old and key in new:
            found += breaking_changes(old[key], new[key], where)
        elif key in old and not (key == "required" and _is_required(old)):
            found.append(f"{where}: is gone")
    return found


def _is_required(facts):
    return isinstance(facts, dict) and facts.get("required") is True
