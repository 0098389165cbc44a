"""The processor time and memory of a stack's parts, from /proc."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tidegate.db.connections import Connection
from tidegate.local import Endpoints
from tidegate.local.process import process_tree

_TICKS = os.sysconf("SC_CLK_TCK")


def cpu_seconds(endpoints: Endpoints) -> dict[str, float]:
    """By part, with its children, living or not."""
    used = {
        part: sum(map(process_seconds, process_tree(pid))) for part, pid in endpoints.pids.items()
    }
    return used | {"supervisor": process_seconds(endpoints.supervisor_pid or 0)}


def forget_peak(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def peak_megabytes(pid: int) -> float:
    return _megabytes(pid, "VmHWM")


def resident_megabytes(pid: int) -> float:
    return _megabytes(pid, "VmRSS")


def wal_bytes(db: Connection) -> int:
    return int(db.execute("SELECT pg_current_wal_insert_lsn() - '0/0'").fetchall()[0][0])


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{os.cpu_count()} cores of {model[1] if model else 'an unknown CPU'}, {memory:.0f} GiB"


def _megabytes(pid: int, field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def process_seconds(pid: int) -> float:
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / _TICKS
    return 0
