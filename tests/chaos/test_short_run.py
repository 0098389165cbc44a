from tests.chaos.faults import plan
from tests.chaos.fleet import AGENTS
from tests.chaos.rig import ROLES
from tests.chaos.run import run
from tidegate.local.readiness import SERVERS


def test_a_short_fault_run_finds_nothing(fleet):
    result = run(fleet, seed=2292, count=10, failovers=[])

    assert result.findings == []
    assert result.faults.total() == 10
    assert result.changes["volume"] and result.changes["resume"]


def test_a_seed_fixes_the_plan():
    assert plan(7, 50) == plan(7, 50) != plan(8, 50)
    assert sum(map(len, plan(7, 50))) == 50


def test_a_long_plan_kills_and_freezes_every_part():
    drawn = {(fault.kind, fault.target) for faults in plan(0, 2000) for fault in faults}
    parts = (*SERVERS, *ROLES, *AGENTS)
    assert drawn >= {(kind, part) for kind in ("kill", "freeze") for part in parts}
