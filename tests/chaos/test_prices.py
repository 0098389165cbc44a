"""The reader of the tills' prices finds a release that is not whole."""

from tests.chaos.prices import Prices
from tests.chaos.rig import WORKERS
from tidegate.local.waiting import wait_until


def test_it_finds_the_planted_bug(rig):
    rig.wait_ready()
    with Prices(rig, seed=1) as prices:
        wait_until(lambda: len(prices.states_seen) > 3, "the tills receive nothing")
        assert prices.findings() == []
        rig.plant_file.write_text("lost-deletes")
        try:
            with rig.without(*WORKERS):
                pass
            rig.wait_ready()
        finally:
            rig.plant_file.unlink()
        try:
            wait_until(lambda: "no whole release" in str(prices.findings()), "nothing is found")
        finally:
            with rig.without(*WORKERS):
                pass
    rig.wait_ready()
