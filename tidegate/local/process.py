"""One child process: started, logged, restarted when it dies, and never orphaned."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from tidegate.local.errors import StackError
from tidegate.local.logs import Log

# With -P, a file in the user's folder cannot stand in for a module.
TIDEGATE = (sys.executable, "-P", "-m", "tidegate")
PR_SET_PDEATHSIG = 1
FIRST_BACKOFF_SECONDS = 0.1
LONGEST_BACKOFF_SECONDS = 3.0
STEADY_SECONDS = 5.0


@dataclass(frozen=True)
class Command:
    """How to run a program. Secrets belong in `environment`: every user can read `arguments`."""

    arguments: Sequence[str | Path]
    environment: Mapping[str, str]
    cwd: Path | None = None
    uid: int | None = None
    gid: int | None = None
    stop_signal: int = signal.SIGTERM
    orphan_signal: int = signal.SIGKILL

    def spawn(
        self, output: int | IO[bytes] = subprocess.PIPE, stdin: int = subprocess.DEVNULL
    ) -> subprocess.Popen[bytes]:
        """Start it. It gets `orphan_signal` when the calling *thread* ends, however that ends."""
        return subprocess.Popen(
            self.arguments,
            env=self.environment,
            cwd=self.cwd,
            user=self.uid,
            group=self.gid,
            extra_groups=None if self.uid is None else [],
            stdin=stdin,
            stdout=output,
            stderr=subprocess.STDOUT,
            # Out of reach of Ctrl-C, so that the parts stop in the order that the parent chooses.
            process_group=0,
            preexec_fn=_when_orphaned(self.orphan_signal),
        )

    def run(self, what: str, log: Log, stdin: str = "") -> None:
        """Run it to its end, and raise `StackError` with the end of its log if it fails."""
        try:
            process = self.spawn(stdin=subprocess.PIPE)
        except OSError as error:
            raise StackError(f"could not {what}: {error}") from None
        with process:
            try:
                output, _ = process.communicate(stdin.encode())
            except BaseException:
                signal_tree(process.pid, signal.SIGKILL)
                raise
        log.write(output)
        if process.returncode:
            raise StackError(f"could not {what}. {log.ending()}")


class Supervised:
    """Keeps one command running, from a thread of its own, until `stop`.

    `on_change` is called in that thread: with None after a start, and with the cause after a death.
    While the file `keep_down` exists, a dead process is not started again.
    """

    def __init__(
        self,
        command: Command,
        log: Log,
        on_change: Callable[[str | None], None] = lambda death: None,
        keep_down: Path | None = None,
    ) -> None:
        self.log = log
        self.pid: int | None = None
        self.deaths = 0
        self._command = command
        self._on_change = on_change
        self._keep_down = keep_down
        self._stopping = threading.Event()
        self._starting = threading.Lock()
        self._thread = threading.Thread(target=self._keep_running, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Ask the process to end, without waiting for it."""
        with self._starting:
            self._stopping.set()
        if pid := self.pid:
            signal_tree(pid, signal.SIGCONT)
            with suppress(ProcessLookupError):
                os.kill(pid, self._command.stop_signal)

    def wait(self, deadline: float) -> None:
        """Wait for the end that `stop` asked for, and force it at this `time.monotonic()`."""
        self._thread.join(max(0, deadline - time.monotonic()))
        if pid := self.pid:
            signal_tree(pid, signal.SIGKILL)
        self._thread.join()

    def _keep_running(self) -> None:
        backoff = FIRST_BACKOFF_SECONDS
        while True:
            started = time.monotonic()
            cause = self._run_once()
            if self._stopping.is_set():
                return
            self.deaths += 1
            self._on_change(cause)
            if time.monotonic() - started > STEADY_SECONDS:
                backoff = FIRST_BACKOFF_SECONDS
            self._stopping.wait(backoff)
            backoff = min(backoff * 2, LONGEST_BACKOFF_SECONDS)
            while self._keep_down and self._keep_down.exists() and not self._stopping.wait(0.05):
                backoff = FIRST_BACKOFF_SECONDS

    def _run_once(self) -> str:
        with self._starting:
            if self._stopping.is_set():
                return "was stopped"
            try:
                process = self._command.spawn()
            except OSError as error:
                self.log.write(f"--- could not be started: {error}\n".encode())
                return f"could not be started: {error}"
            self.pid = process.pid
        self._on_change(None)
        copier = self.log.follow(process)
        # Until it is reaped, its id cannot go to a stranger, so the group is safe to kill.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        self.pid = None
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        copier.join(1)
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        if not self._stopping.is_set():
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            self.log.write(f"--- {now} process {process.pid} {cause}\n".encode())
        return cause


def process_tree(pid: int) -> list[int]:
    """A process and all its descendants, parents first."""
    children: dict[int, list[int]] = {}
    for entry in Path("/proc").glob("[0-9]*"):
        if fields := _stat(int(entry.name)):
            children.setdefault(int(fields[1]), []).append(int(entry.name))
    tree = [pid]
    for parent in tree:
        tree.extend(children.get(parent, ()))
    return tree


def signal_tree(pid: int, number: int) -> None:
    """Signal a whole tree. A group would not do: each Postgres backend leads its own."""
    for member in process_tree(pid):
        with suppress(ProcessLookupError):
            os.kill(member, number)


def is_running(pid: int) -> bool:
    fields = _stat(pid)
    return bool(fields) and fields[0] not in "ZX"


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat that follow the name: state, parent, and so on."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return []


def _when_orphaned(number: int) -> Callable[[], None] | None:
    if sys.platform != "linux":
        return None
    # Looked up before the fork: the child of a threaded process must take no lock.
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def arrange() -> None:
        prctl(PR_SET_PDEATHSIG, int(number))
        if os.getppid() != parent:
            os._exit(1)

    return arrange
