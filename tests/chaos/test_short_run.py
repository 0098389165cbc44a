from tests.chaos.faults import KINDS, plan
from tests.chaos.fleet import AGENTS
from tests.chaos.rig import ROLES
from tests.chaos.run import run
from tidegate.local.readiness import SERVERS

QUICK = KINDS.keys() - {"failover", "restore", "full-disk"}


def test_a_short_fault_run_finds_nothing(fleet):
    earlier = fleet.rig.match_exits()[1]  # Other tests plant bugs in this rig.
    result = run(fleet, seed=214, count=10, failovers=[], kinds=QUICK)

    assert result.findings == []
    assert fleet.rig.match_exits()[1] == earlier
    assert result.faults.total() == 10
    assert result.changes["volume"] and result.changes["resume"]


def test_a_seed_fixes_the_plan():
    assert plan(7, 50) == plan(7, 50) != plan(8, 50)
    assert sum(map(len, plan(7, 50))) == 50


def test_a_long_plan_kills_and_freezes_every_part():
    drawn = {(fault.kind, fault.target) for faults in plan(0, 2000) for fault in faults}
    parts = (*SERVERS, *ROLES, *AGENTS)
    assert drawn >= {(kind, part) for kind in ("kill", "freeze") for part in parts}


def test_each_seed_of_the_whole_run_has_a_restore_and_a_failover():
    for seed in (1, 2, 3):
        assert {f.kind for faults in plan(seed, 160) for f in faults} >= {"restore", "failover"}


def test_a_plan_has_every_kind_that_is_asked_for_and_no_other():
    for kinds in (KINDS.keys(), {"failover"}, {"cut", "read-only"}):
        assert {fault.kind for faults in plan(1, 500, kinds) for fault in faults} == kinds
