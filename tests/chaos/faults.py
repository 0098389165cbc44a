"""What can go wrong, and the seeded plan of when it does."""

import random
import signal
import time
from typing import NamedTuple

from tests.chaos.fleet import AGENTS, BASES
from tests.chaos.rig import CONNECTORS, ROLES, WORKERS
from tidegate.local.readiness import SERVERS

_OF_PROCESSES = ("kill", "freeze")
_OF_LINKS = ("cut", "stall", "swallow")


def _links(clients, *servers):
    return [(client, server) for client in clients for server in servers]


# How often each is drawn, what can happen, and to what.
_MENU = (
    (4, (*_OF_PROCESSES, "stop"), WORKERS),
    (3, (*_OF_PROCESSES, "stop"), CONNECTORS),
    (1, _OF_PROCESSES, ["api"]),
    (2, _OF_PROCESSES, AGENTS),
    (3, _OF_PROCESSES, SERVERS),
    (3, _OF_LINKS, _links(WORKERS, "postgres", "kafka")),
    (2, _OF_LINKS, _links(CONNECTORS, "kafka", "broker")),
    (2, _OF_LINKS, [*_links(WORKERS, "broker"), *_links([*CONNECTORS, "api"], "postgres")]),
    (2, _OF_LINKS, _links([*AGENTS, *BASES], "broker")),
)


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

    def in_force(self, fleet):
        rig, device = fleet.rig, fleet.devices.get(self.target)
        match self.kind:
            case "kill":
                return device.killed() if device else rig.without(self.target)
            case "stop":
                return rig.without(self.target, number=signal.SIGTERM)
            case "freeze":
                return device.frozen() if device else rig.frozen(self.target)
            case "cut":
                return rig.network[self.target].cut()
            case "stall":
                return rig.network[self.target].stalled()
            case "swallow":
                return rig.network[self.target].swallowing()


def plan(seed, count):
    """Rounds of faults that overlap. The same seed gives the same rounds."""
    chance, rounds = random.Random(seed), []
    while count:
        faults, size = {}, min(count, chance.randint(2, 7))
        while len(faults) < size:
            ((_, kinds, targets),) = chance.choices(_MENU, [weight for weight, *_ in _MENU])
            kind, target = chance.choice(kinds), chance.choice(targets)
            # Sessions and leases last 6 s, so a quarter of the faults outlast them.
            lasting = chance.random() < 0.25 and not (kind == "kill" and target not in ROLES)
            seconds = chance.uniform(6.5, 9) if lasting else chance.uniform(0, 3)
            faults[target] = Fault(kind, target, chance.uniform(0, 3), seconds)
        rounds.append(sorted(faults.values(), key=lambda fault: fault.delay))
        count -= size
    return rounds
