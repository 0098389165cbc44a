"""What can go wrong, and the seeded plan of when it does.

A new kind of fault needs an entry in `KINDS`, and a line in `_MENU`.
"""

import random
import signal
import time
from contextlib import contextmanager
from typing import NamedTuple

from tests.chaos import bystanders, postgres
from tests.chaos.exits import Outage
from tests.chaos.fleet import AGENTS, BASES
from tests.chaos.rig import CONNECTORS, ROLES, WORKERS
from tidegate.local.readiness import SERVERS


def _kill(fleet, part):
    return fleet.devices[part].killed() if part in fleet.devices else fleet.rig.without(part)


def _freeze(fleet, part):
    return fleet.devices[part].frozen() if part in fleet.devices else fleet.rig.frozen(part)


# Each takes the fleet and a target, and gives a context in which the fault is in force.
KINDS = {
    "kill": _kill,
    "freeze": _freeze,
    "stop": lambda fleet, part: fleet.rig.without(part, number=signal.SIGTERM),
    "cut": lambda fleet, link: fleet.rig.network[link].cut(),
    "stall": lambda fleet, link: fleet.rig.network[link].stalled(),
    "swallow": lambda fleet, link: fleet.rig.network[link].swallowing(),
    "read-only": lambda fleet, _: postgres.read_only(fleet.rig),
    "failover": lambda fleet, _: postgres.lagging_replica(fleet.rig, fleet.setback),
    "restore": lambda fleet, _: postgres.older_dump(fleet.rig, fleet.setback),
    "refuse-staging": lambda fleet, _: postgres.refusing(fleet.rig, "staged_batches"),
    "refuse-ledger": lambda fleet, _: postgres.refusing(fleet.rig, "batch_ledger"),
    "full-disk": lambda fleet, _: postgres.full_disk(fleet.rig),
    "refuse-topic": lambda fleet, topic: bystanders.refusing_topic(fleet.rig, topic),
    "skew": lambda fleet, clock: bystanders.skewed(fleet.rig, clock[0]),
    "open-transaction": lambda fleet, _: bystanders.open_transaction(fleet),
}

_OF_PROCESSES = ("kill", "freeze")
_OF_LINKS = ("cut", "stall", "swallow")
_OF_POSTGRES = ("read-only", "failover", "refuse-staging", "refuse-ledger", "full-disk")


def _links(clients, *servers):
    return [(client, server) for client in clients for server in servers]


# How often each is drawn, what can happen, and to what. A round strikes a target only once.
_MENU = (
    (4, (*_OF_PROCESSES, "stop"), WORKERS),
    (3, (*_OF_PROCESSES, "stop"), CONNECTORS),
    (1, _OF_PROCESSES, ["api"]),
    (2, _OF_PROCESSES, AGENTS),
    (3, _OF_PROCESSES, SERVERS),
    (6, _OF_POSTGRES, ["postgres"]),
    (1, ["restore"], ["postgres"]),
    (3, _OF_LINKS, _links(WORKERS, "postgres", "kafka")),
    (2, _OF_LINKS, _links(CONNECTORS, "kafka", "broker")),
    (2, _OF_LINKS, [*_links(WORKERS, "broker"), *_links([*CONNECTORS, "api"], "postgres")]),
    (2, _OF_LINKS, _links([*AGENTS, *BASES], "broker")),
    (1, ["refuse-topic"], [*bystanders.EVENT_TOPICS, bystanders.CONTROLS, bystanders.RECEIPTS]),
    (1, ["skew"], _links(WORKERS, "clock")),
    (1, ["open-transaction"], ["analyst"]),
)
_ROUND_SIZES = (6, 12)


class Fault(NamedTuple):
    kind: str
    target: str | tuple[str, str]
    """A part, or the two ends of a link."""
    delay: float = 0
    seconds: float = 0

    def __str__(self):
        target = self.target if isinstance(self.target, str) else ">".join(self.target)
        return f"{self.kind} {target} {self.seconds:.1f}s"

    def strike(self, fleet):
        time.sleep(self.delay)
        with self.in_force(fleet):
            time.sleep(self.seconds)

    @contextmanager
    def in_force(self, fleet):
        """Inject the fault for the length of the block, and note for how long it did harm."""
        began = time.time()
        try:
            with fleet.rig.locks[self.target], KINDS[self.kind](fleet, self.target):
                yield
            if self.target in SERVERS:
                # No role works with a restarted Postgres until Kafka's record has been applied.
                fleet.rig.wait_ready(self.target, *["kafka"] * (self.target == "postgres"))
        finally:
            fleet.rig.outages.append(Outage(self.kind, self.target, began, time.time()))


def plan(seed, count, kinds=KINDS):
    """Rounds of faults of these kinds that overlap. The same seed gives the same rounds."""
    weights = {}
    for weight, possible, targets in _MENU:
        for kind in (kind for kind in possible if kind in kinds):
            weights |= {(kind, each): weight / len(possible) / len(targets) for each in targets}
    most = len({target for _, target in weights})
    chance, rounds = random.Random(seed), []
    while count:
        faults, size = {}, min(count, most, chance.randint(*_ROUND_SIZES))
        while len(faults) < size:
            ((kind, target),) = chance.choices(list(weights), weights.values())
            faults[target] = _timed(kind, target, chance)
        rounds.append(sorted(faults.values(), key=lambda fault: fault.delay))
        count -= size
    return rounds


def harmless_round(kinds=KINDS):
    """Faults that no row and no control may wait for, all at once and for longer than the bound."""
    faults = [
        *(("refuse-topic", topic) for topic in bystanders.EVENT_TOPICS),
        *(("skew", clock) for clock in _links(WORKERS, "clock")),
        ("open-transaction", "analyst"),
    ]
    seconds = bystanders.BOUND_SECONDS + 5
    return [Fault(kind, target, 0, seconds) for kind, target in faults if kind in kinds]


def _timed(kind, target, chance):
    if kind == "failover":  # Its seconds are the replica's lag, and it takes several more.
        return Fault(kind, target, 0, chance.uniform(1, 3))
    if kind == "restore":  # Its seconds are the least age of the dump.
        return Fault(kind, target, 0, chance.uniform(3, 9))
    # Sessions and leases last 6 s, so a quarter of the faults outlast them.
    lasting = chance.random() < 0.25 and not (kind == "kill" and target not in ROLES)
    shortest = 1 if kind in _OF_POSTGRES else 0  # They do nothing until a write meets them.
    seconds = chance.uniform(6.5, 9) if lasting else chance.uniform(shortest, 3)
    return Fault(kind, target, chance.uniform(0, 3), seconds)
