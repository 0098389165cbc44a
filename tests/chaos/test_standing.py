import pytest

from tidegate.agents.runtime.membership import CUT_OFF_SECONDS, JOIN_SECONDS, Membership

WELL = {"joining": False, "alone": False, "postgres": True, "broker": True}


def after(standing, seconds, **state):
    return [standing.reason_to_leave(1, **WELL | state) for _ in range(seconds)][-1]


@pytest.mark.parametrize(("server", "named"), [("postgres", "Postgres"), ("broker", "MQTT")])
def test_a_worker_gives_way_only_after_an_unbroken_outage(server, named):
    standing, lost = Membership(), {server: False}
    assert after(standing, CUT_OFF_SECONDS, **lost) is None
    assert after(standing, 1) is None
    assert after(standing, CUT_OFF_SECONDS, **lost) is None
    assert named in after(standing, 1, **lost)


def test_the_only_worker_waits_out_any_outage():
    assert after(Membership(), 1000, alone=True, postgres=False, broker=False) is None


def test_a_rebalance_that_never_ends_is_given_up():
    standing = Membership()
    assert after(standing, JOIN_SECONDS, joining=True) is None
    assert "consumer group" in after(standing, 1, joining=True)
