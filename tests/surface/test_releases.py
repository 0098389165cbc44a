"""Today's code offers all that each release did, and asks for nothing more."""

import pytest

from tests.surface.describe import FORMAT_VERSION, describe_offer
from tests.surface.describe_python import declared_surface
from tests.surface.snapshots import SNAPSHOTS, breaking_changes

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
    broken = breaking_changes(offered, today[section])
    assert not broken, "\n".join(broken)
