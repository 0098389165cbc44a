"""Today's code offers all that each release did, and asks for nothing more."""

import pytest

from tests.surface.describe import FORMAT_VERSION, describe_offer
from tests.surface.describe_python import declared_surface
from tests.surface.snapshots import BREAKS, ROOT, SNAPSHOTS, breaking_changes

SECTIONS = [(release, section) for release in SNAPSHOTS for section in SNAPSHOTS[release]["offer"]]


@pytest.fixture(scope="module")
def today():
    return describe_offer(declared_surface())


def test_the_first_release_has_a_snapshot_and_all_are_in_this_format():
    assert "55d2db8" in SNAPSHOTS
    assert {snapshot["format_version"] for snapshot in SNAPSHOTS.values()} == {FORMAT_VERSION}


@pytest.mark.parametrize(("release", "section"), SECTIONS)
def test_nothing_that_a_release_offered_is_broken(today, release, section):
    offered = SNAPSHOTS[release]["offer"][section]
    assert offered
    broken = [c for c in breaking_changes(offered, today[section], section) if c not in BREAKS]
    assert not broken, "\n".join(broken)


def test_each_listed_break_is_real_and_has_its_upgrade_step(today):
    real = {c for each in SNAPSHOTS.values() for c in breaking_changes(each["offer"], today)}
    changelog = " ".join((ROOT / "CHANGELOG.md").read_text().split())
    assert BREAKS.keys() == real
    assert [step for step in BREAKS.values() if step not in changelog] == []
