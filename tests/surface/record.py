"""Writes the snapshot of a release: `python -m tests.surface.record CHECKOUT NAME`.

The checkout needs its own `.venv` (`make setup`), and is not changed. Signatures are recorded for
those names in this tree's `__all__` lists that the release has.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path

from tests.surface.describe_python import declared_surface
from tests.surface.snapshots import FOLDER

WIDTH = 160


def describe_checkout(checkout):
    """Run `describe.py` on the checkout's code, with the checkout's dependencies."""
    path = os.pathsep.join(map(str, [checkout, Path(__file__).parents[1]]))
    described = subprocess.run(
        [checkout / ".venv/bin/python", "-B", "-P", "-m", "surface.describe"],
        input=json.dumps(declared_surface()).encode(),
        env=os.environ | {"PYTHONPATH": path},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(described.stdout)


def compact_json(value, indent=""):
    """JSON in which a list, or an object that is short enough, takes one line."""
    line = json.dumps(value)
    if not isinstance(value, dict) or len(line) <= WIDTH:
        return line
    inner = indent + " "
    items = (f"{inner}{json.dumps(k)}: {compact_json(v, inner)}" for k, v in value.items())
    return "{\n" + ",\n".join(items) + f"\n{indent}}}"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.surface.record", description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of the release")
    parser.add_argument("name", help="the release's tag or commit")
    options = parser.parse_args()
    checkout = options.checkout.resolve()
    if not (checkout / ".venv/bin/python").exists():
        parser.error(f"{checkout} has no .venv: run `make setup` there")
    file = FOLDER / f"{options.name}.json"
    file.write_text(compact_json(describe_checkout(checkout)) + "\n")
    print(f"Wrote {file}")


if __name__ == "__main__":
    main()
