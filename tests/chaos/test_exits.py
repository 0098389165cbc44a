"""The fault run's rule for which exits a fault explains."""

import json
import signal
import sys
import time
from datetime import UTC, datetime

import pytest

from tests.chaos.exits import DISK_FULL, HANDOVER, Exit, Outage, Signal, crashes, match, read_exits
from tidegate.local.logs import Log
from tidegate.local.process import Command, Supervised
from tidegate.local.waiting import wait_until

KILL, TERM = signal.SIGKILL, signal.SIGTERM
EVERYTHING = [
    Outage(kind, target, 0, 2000)
    for kind in ("kill", "freeze", "stop", "cut", "full-disk")
    for target in ("worker-1", "postgres", "kafka", "broker", ("worker-1", "kafka"))
]


def logged(message, level="error", **more):
    at = datetime.fromtimestamp(1000, UTC).isoformat()
    line = {"time": at, "level": level, "logger": "tidegate.agents", "message": message}
    return json.dumps(line | more) + "\n"


def is_explained(status, output="", signals=(), outages=(), part="worker-1"):
    _, findings = match([Exit(part, 7, 1000, status, output)], signals, outages)
    return not any(finding.startswith("no fault explains") for finding in findings)


@pytest.mark.parametrize("part", ["worker-1", "connector", "api", "agent-0", "kafka", "postgres"])
@pytest.mark.parametrize("status", [0, 1, 2, HANDOVER, -KILL, -TERM, -signal.SIGSEGV])
def test_an_exit_needs_a_signal_to_that_very_process(part, status):
    others = [Signal(part, 8, KILL), Signal(part, 9, TERM), Signal("other", 7, KILL)]
    assert not is_explained(status, signals=others, outages=EVERYTHING, part=part)


@pytest.mark.parametrize(
    ("number", "handled", "statuses"),
    [(KILL, False, {-KILL}), (TERM, True, {0}), (TERM, False, {0, -TERM})],
)
def test_a_signal_explains_only_its_own_outcome(number, handled, statuses):
    sent = [Signal("worker-1", 7, number, handled)]
    assert {each for each in range(-64, 256) if is_explained(each, signals=sent)} == statuses


@pytest.mark.parametrize(
    ("outage", "explains"),
    [
        (Outage("kill", "postgres", 985, 995), True),
        (Outage("stall", ("worker-1", "postgres"), 989, 998), True),
        (Outage("stall", ("worker-2", "postgres"), 989, 998), False),
        (Outage("stall", ("worker-1", "broker"), 989, 998), False),
        (Outage("kill", "kafka", 985, 995), False),
        (Outage("refuse-ledger", "postgres", 985, 995), False),
        (Outage("kill", "postgres", 960, 970), False),
        (Outage("kill", "postgres", 1001, 1010), False),
    ],
)
def test_a_handover_needs_a_fault_of_the_server_that_it_names_at_that_time(outage, explains):
    output = logged("no answer from Postgres for 10 s: leaving the partitions to other workers")
    assert is_explained(HANDOVER, output, outages=[outage]) == explains
    assert not is_explained(1, output, outages=[outage])


def test_postgres_may_end_only_while_its_disk_is_full_and_if_it_says_so():
    full, earlier = (Outage("full-disk", "postgres", 990, ended) for ended in (1010, 995))
    assert is_explained(1, DISK_FULL, outages=[full], part="postgres")
    assert not is_explained(1, "FATAL: other", outages=[full], part="postgres")
    assert not is_explained(1, DISK_FULL, outages=[earlier], part="postgres")
    assert not is_explained(-KILL, DISK_FULL, outages=[full], part="postgres")


def test_a_signal_with_no_exit_is_a_finding():
    _, (finding,) = match([], [Signal("api", 7, KILL)], [])
    assert "no exit is recorded of api" in finding


def test_a_crash_of_a_thread_is_found():
    log = logged("slow") + logged("unexpected error", "critical", exception="Traceback\nKeyError")
    assert crashes("api", log) == ["api crashed: unexpected error: KeyError"]


@pytest.mark.parametrize(("end", "status"), [("os._exit(75)", 75), ("os.kill(pid, 9)", -9)])
def test_exits_are_read_from_a_supervisors_log(tmp_path, end, status):
    program = f"import os; pid = os.getpid(); os.write(1, b'%d' % pid); {end}"
    began, log = time.time(), Log(tmp_path / "log")
    supervised = Supervised(Command([sys.executable, "-c", program], {}), log)
    first, *_ = wait_until(lambda: read_exits("part", log.text()), "no exit is noted")
    supervised.stop()
    supervised.wait(0)

    assert (first.pid, first.status) == (int(first.output), status)
    assert began - 1 < first.at < time.time() + 1
