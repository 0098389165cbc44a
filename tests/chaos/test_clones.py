from tests.chaos.clones import Clones


def test_clones_lose_nothing_in_silence_across_a_killed_connector(rig):
    rig.wait_ready()
    with Clones(rig) as clones:
        with rig.without("connector"):
            pass
        rig.wait_ready()
        assert clones.check() == []
