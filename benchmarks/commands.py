"""The `tidegate` command as a user runs it, on a small source and on a large one.

Each time is from the start of the process until it exits, so it includes the wait for a job.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time

from benchmarks import pipeline
from benchmarks.workload import Workload
from tidegate.local.control import RunningStack

# In an order in which each finds what it needs. `{s}` is the source, and `{d}` one of its devices.
COMMANDS = {
    "--version": "--version",
    "status": "status",
    "why": "why {s}",
    "doctor": "doctor",
    "devices list": "devices list {s}",
    "lineages list": "lineages list --source {s}",
    "lineages mirror-rows": "lineages mirror-rows {d}/t0",
    "events list": "events list --source {s}",
    "audit": "audit",
    "sources metrics": "sources metrics {s}",
    "config export": "config export config.toml",
    "config plan": "config plan config.toml",
    "policy set": "policy set {s} max_pending_rows_per_lineage=50000",
    "settings set": "settings set {s} flush_interval=10",
    "export": "export {s} t0__all --to export",
    "rows erase": "rows erase {s} t0 --where sensor=sensor-7 --yes",
    "columns erase": "columns erase {s} t0 note --yes",
    "lineages delete": "lineages delete {d}/t0 --yes",
    "sources delete --purge": "sources delete {s} --purge --yes",
}
# These devices send no status and have no account, and so there is something to say.
_FIND_PROBLEMS = ("why", "doctor")


def time_commands(stack: RunningStack, workload: Workload) -> dict[str, float]:
    """Sync a workload, and return the seconds that each command then takes."""
    environment, seconds = os.environ | stack.endpoints.environment(), {}
    with pipeline.scratch(stack) as (source, db), tempfile.TemporaryDirectory() as folder:
        pipeline.sync(stack, source, db, workload)
        names = {"s": source.name, "d": f"{source.name}/{workload.device_names[0]}"}
        for name, line in COMMANDS.items():
            command = [sys.executable, "-m", "tidegate", *shlex.split(line.format_map(names))]
            began = time.monotonic()
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, check=False
            )
            seconds[name] = time.monotonic() - began
            if done.returncode > (name in _FIND_PROBLEMS):
                raise AssertionError(f"`tidegate {name}` failed: {done.stdout}{done.stderr}")
    return seconds
