"""docs/reference/python.md lists exactly the names in the public modules' `__all__`."""

import re
from importlib import import_module

from tests.surface.describe_python import PUBLIC_PARTS, declared_surface
from tests.surface.snapshots import ROOT


def test_the_page_and_the_modules_agree():
    page = (ROOT / "docs/reference/python.md").read_text()
    rows = re.findall(r"^\| `(tidegate\.[\w.]+)` \|.*\|(.*)\|$", page, re.MULTILINE)
    listed = {module: sorted(re.findall(r"`(\w+)`", names)) for module, names in rows}
    assert listed == {module: sorted(names) for module, names in declared_surface().items()}


def test_every_public_part_declares_names_and_they_exist():
    surface = declared_surface()
    assert {module.split(".")[1] for module in surface} == PUBLIC_PARTS
    for module, names in surface.items():
        assert set(names) <= vars(import_module(module)).keys()
