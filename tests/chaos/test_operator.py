"""What was revoked or erased stays so when Postgres goes back in time."""

import pytest

from tests.chaos import postgres
from tests.chaos.revocations import KINDS, Promise, Revocations


@pytest.fixture
def operator(rig):
    rig.wait_ready()
    with Revocations(rig, seed=0) as acting:
        yield acting


def test_it_stays_so_through_a_restore_and_a_failover_and_the_check_can_fail(rig, operator):
    for fault in (postgres.older_dump, postgres.lagging_replica):
        with fault(rig, setback := postgres.Setback()):
            operator.wait_for_each_kind()
        rig.wait_ready()
        assert set(operator.made_in(setback.spans)) == set(KINDS)
    assert operator.check() == []

    operator.stock = {kind: [] for kind in KINDS}
    operator.wait_stocked()
    with rig.postgres() as db:
        for kind, subjects in operator.stock.items():
            assert list(operator.broken(db, [Promise(kind, subjects[0])])), kind
