"""What Linux says about processes, apart from what the supervisor believes."""

import ipaddress
import os
import time
from contextlib import suppress
from pathlib import Path

LISTEN = "0A"


def owner(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("Uid:")[1].split()[0])


def processes_in(folder):
    """The processes that work in this folder or below, or have their home there.

    A daemon leaves its parent and its working folder, but keeps its environment.
    """
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder) or _has_home_in(process, folder):
                found.append(int(process.name))
    return found


def _has_home_in(process, folder):
    return f"\0HOME={folder}/".encode() in b"\0" + (process / "environ").read_bytes()


def age_seconds(pid):
    started = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started / os.sysconf("SC_CLK_TCK")


def listening_addresses(pids):
    """Host and port of each TCP listener that these processes hold."""
    held = set()
    for pid in pids:
        for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
            with suppress(OSError):
                held.add(str(descriptor.readlink()))
    addresses = set()
    for table in Path("/proc/net").glob("tcp*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if fields[3] == LISTEN and f"socket:[{fields[9]}]" in held:
                host, port = fields[1].split(":")
                words = [bytes.fromhex(host[at : at + 8])[::-1] for at in range(0, len(host), 8)]
                addresses.add((str(ipaddress.ip_address(b"".join(words))), int(port, 16)))
    return addresses
