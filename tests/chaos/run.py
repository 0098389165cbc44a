"""One seed's fault run: rounds of faults under load, timed failovers, and the checks."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.chaos import bystanders, checker
from tests.chaos.faults import KINDS, Fault, plan
from tests.chaos.postgres import Setback
from tests.chaos.rig import CONNECTORS, WORKERS
from tidegate.local import StackError
from tidegate.local.readiness import SERVERS
from tidegate.local.waiting import wait_until

FAILOVERS = [(kind, role) for role in ("worker", "connector") for kind in ("kill", "freeze")]


@dataclass
class Result:
    setback: Setback
    faults: Counter = field(default_factory=Counter)
    changes: Counter = field(default_factory=Counter)
    recoveries: list[float] = field(default_factory=list)
    failovers: dict[str, float] = field(default_factory=dict)
    longest_wait: float = 0
    """Of a row or a control, while nothing that it needs was down."""
    is_at_rest: bool = False
    """Whether the fleet ended clean, so that further checks can tell something."""
    findings: list[str] = field(default_factory=list)


def run(fleet, seed, count, failovers=FAILOVERS, say=print, kinds=KINDS, first=()):
    """`first` is a round to begin with."""
    result, began = Result(setback=fleet.setback), time.time()
    try:
        for faults in filter(None, [first, *plan(seed, count, kinds)]):
            say(", ".join(map(str, faults)))
            result.recoveries.append(strike(fleet, faults))
            result.faults.update(fault.kind for fault in faults)
            say(f"    flowing again after {result.recoveries[-1]:.1f} s")
        for kind, role in failovers:
            victim = random.Random(seed).choice(_busy(fleet, role))
            result.failovers[f"{kind} {role}"] = seconds = time_failover(fleet, Fault(kind, victim))
            say(f"{kind} {victim}: the others took over in {seconds:.1f} s")
        fleet.rig.wait_ready()
    except StackError as error:
        result.findings.append(str(error))
        return result
    waits = unexcused_waits(fleet, began)
    result.longest_wait = waits[0].seconds if waits else 0
    check(fleet, result)
    result.is_at_rest = not result.findings
    result.findings += bystanders.findings(waits)
    return result


def unexcused_waits(fleet, since):
    """The waits since a time that no fault since then excuses. All was flowing at that time."""
    waits = [wait for wait in list(fleet.waits.values()) if wait.began >= since]
    outages = [outage for outage in fleet.rig.outages if outage.ended >= since]
    return bystanders.unexcused(waits, outages, fleet.devices)


def check(fleet, result):
    """Bring the fleet to rest, and add what is wrong to the result."""
    result.findings += fleet.settle() + checker.losses(fleet) + checker.formats(fleet)
    result.findings = result.findings or fleet.await_clean(checker.replays)
    result.findings = result.findings or fleet.await_clean(checker.health)
    result.changes.update(change for _, _, change, *_ in checker.status_changes(fleet))


def strike(fleet, faults):
    """Returns the seconds from when the servers answer again until every device is mirrored."""
    with ThreadPoolExecutor(len(faults)) as pool:
        list(pool.map(lambda fault: fault.strike(fleet), faults))
    fleet.rig.wait_ready(*SERVERS)
    return fleet.wait_flowing()


def time_failover(fleet, fault):
    """The same, from the start of a fault that does not end, in a part that has work to lose."""
    fleet.wait_flowing()
    began = time.monotonic()
    with fault.in_force(fleet):
        fleet.wait_flowing()
        return time.monotonic() - began


def _busy(fleet, role):
    """The processes of a role that work for the fleet, once all of them have their shares."""
    rig = fleet.rig
    leases = """
        SELECT owner, bool_or(name = ANY (%s)) FROM tidegate.source_leases
        JOIN tidegate.sources ON id = source_id WHERE expires_at > now() GROUP BY 1"""

    def connectors():
        owners = rig.query(leases, fleet.sources)
        pids = [owner.split("-")[-2] for owner, has_fleet in owners if has_fleet]
        busy = [each for each in CONNECTORS if str(rig.pid(each)) in pids]
        return len(owners) == len(CONNECTORS) and busy

    rig.wait_ready()
    rig.wait_shared()
    if role == "worker":
        return WORKERS
    return wait_until(connectors, "a connector is idle", step=0.2)
