"""The fault run's rule for which waits a fault excuses."""

import pytest

from tests.chaos.bystanders import CONTROLS, EVENT_TOPICS, RECEIPTS, Wait, findings, unexcused
from tests.chaos.exits import Outage

BOTH = {"row", "control"}


@pytest.mark.parametrize(
    ("outage", "excused"),
    [
        (Outage("kill", "postgres", 990, 995), BOTH),
        (Outage("kill", "postgres", 900, 930), set()),
        (Outage("kill", "postgres", 1012, 1020), set()),
        (Outage("stall", ("worker-1", "kafka"), 1000, 1005), BOTH),
        (Outage("freeze", "agent-0", 1000, 1011), BOTH),
        (Outage("freeze", "agent-1", 1000, 1011), set()),
        (Outage("cut", ("agent-1", "broker"), 1000, 1011), set()),
        (Outage("kill", "api", 1000, 1011), set()),
        (Outage("refuse-topic", EVENT_TOPICS[0], 1000, 1011), set()),
        (Outage("refuse-topic", CONTROLS, 1000, 1011), {"control"}),
        (Outage("refuse-topic", RECEIPTS, 1000, 1011), {"row"}),
        (Outage("skew", ("worker-1", "clock"), 1000, 1011), set()),
        (Outage("open-transaction", "analyst", 1000, 1011), set()),
    ],
)
def test_only_a_fault_of_what_is_needed_excuses_a_wait(outage, excused):
    waits = [Wait("agent-0", what, 1000, 1011) for what in BOTH]
    left = unexcused(waits, [outage], ["agent-0", "agent-1"])
    assert {finding.split()[1] for finding in findings(left)} == BOTH - excused


def test_a_wait_within_the_bound_is_no_finding():
    assert findings([Wait("agent-0", "row", 1000, 1010)]) == []
