"""Matches each exit of a process to the fault that caused it. No I/O and no clock.

A signal explains an exit only if the run sent it to that very process. A handover needs a fault
between the worker and the server that it names, at that time. Nothing explains a crash.
"""

import json
import re
import signal
from collections import Counter
from datetime import datetime
from typing import NamedTuple

HANDOVER = 75
DISK_FULL = "No space left on device"

_END_OF_LIFE = re.compile(
    r"--- (\S+) process (\d+) (?:exited with status|(was) killed by signal) (\d+)\n"
)
_OWN_ERROR = re.compile(r'^\{.*"level": "(?:error|critical)".*"logger": "tidegate.*\}$', re.M)
_CRASH = re.compile(r'^\{.*"level": "critical".*\}$', re.M)

_LOST = ("kill", "freeze", "cut", "stall", "swallow")
# By the reason that a worker gives: the server, the faults that can lead to it, and how many
# seconds earlier one must still have been in force. A busy worker counts its seconds slowly.
_HANDOVERS = {
    "no answer from Postgres": ("postgres", (*_LOST, "read-only", "failover", "full-disk"), 20),
    "no MQTT broker": ("broker", _LOST, 20),
    "no answer from Kafka": ("kafka", _LOST, 30),
    "no place in the consumer group": ("kafka", _LOST, 60),
    # A Kafka that is starting can say that it has no topics.
    "Kafka has lost the topic": ("kafka", ("kill",), 10),
}


class Exit(NamedTuple):
    part: str
    pid: int
    at: float
    status: int
    """Negative for a signal."""
    output: str = ""
    """All that the process wrote."""

    def __str__(self):
        how = f"exited with status {self.status}"
        how = f"was killed by signal {-self.status}" if self.status < 0 else how
        errors = [_describe(line) for line in _OWN_ERROR.findall(self.output)[-1:]]
        return ": ".join([f"{self.part} (process {self.pid}) {how}", *errors])


class Signal(NamedTuple):
    """One that the run sent."""

    part: str
    pid: int
    number: int
    handled: bool = False
    """Whether the process had set a handler for it. Python has none while it starts."""


class Outage(NamedTuple):
    """A fault, from its start until its target answered again."""

    kind: str
    target: str | tuple[str, str]
    began: float
    ended: float


def read_exits(part, log):
    """Return the exits that a supervisor has noted in a part's log."""
    exits, start = [], 0
    for end in _END_OF_LIFE.finditer(log):
        at, pid, killed, number = end.groups()
        status = -int(number) if killed else int(number)
        exits.append(Exit(part, int(pid), _seconds(at), status, log[start : end.start()]))
        start = end.end()
    return exits


def crashes(part, log):
    """Return the errors that nothing handled. One that ends only a thread leaves no exit."""
    return [f"{part} crashed: {_describe(line)}" for line in _CRASH.findall(log)]


def match(exits, signals, outages):
    """Return how many exits had each cause, and a finding for each that had none."""
    causes, findings = Counter(), []
    for ended in exits:
        if cause := _by_signal(ended, signals) or _by_outage(ended, outages):
            causes[cause] += 1
        else:
            findings.append(f"no fault explains that {ended}")
    # Or else a log that was cut short, or is no longer understood, would pass for a quiet one.
    seen = {(each.part, each.pid) for each in exits}
    return causes, findings + [
        f"no exit is recorded of {sent.part} (process {sent.pid}), which got signal {sent.number}"
        for sent in signals
        if (sent.part, sent.pid) not in seen
    ]


def _by_signal(ended, signals):
    for sent in signals:
        expected = (0,) if sent.handled else (-sent.number,)
        if sent.number == signal.SIGTERM:
            expected += (0,)  # It may have set its handler just then.
        if (sent.part, sent.pid) == (ended.part, ended.pid) and ended.status in expected:
            return "stopped" if sent.number == signal.SIGTERM else "killed"
    return None


def _by_outage(ended, outages):
    def struck(kinds, targets, since, until):
        return any(
            each.kind in kinds and each.target in targets
            for each in outages
            if each.began <= until and each.ended >= since
        )

    if ended.part == "postgres" and ended.status in (1, -signal.SIGABRT):
        said_so = DISK_FULL in "".join(ended.output.splitlines()[-20:])
        if said_so and struck(["full-disk"], ["postgres"], ended.at, ended.at):
            return "Postgres's disk was full"
    if ended.part.startswith("worker") and ended.status == HANDOVER:
        for line in map(json.loads, _OWN_ERROR.findall(ended.output)[-1:]):
            for reason, (server, kinds, seconds) in _HANDOVERS.items():
                at, targets = _seconds(line["time"]), [server, (ended.part, server)]
                if line["message"].startswith(reason) and struck(kinds, targets, at - seconds, at):
                    return f"handed over with {reason}"
    return None


def _describe(line):
    entry = json.loads(line)
    return ": ".join([entry["message"], *entry.get("exception", "").splitlines()[-1:]])


def _seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()
