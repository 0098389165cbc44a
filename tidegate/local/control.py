"""A running stack seen from outside, for tests, demos, fault runs and benchmarks."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from tidegate.local.endpoints import Endpoints, read_endpoints
from tidegate.local.errors import StackError
from tidegate.local.folder import down_marker, part_log
from tidegate.local.process import TIDEGATE, Command, is_running, process_tree, signal_tree
from tidegate.local.readiness import SERVERS, is_ready, why_not_ready
from tidegate.local.waiting import wait_until

__all__ = ["LocalStack", "RunningStack"]

_STARTING = "--- starting\n"


class RunningStack:
    """Controls the `tidegate up` that runs on `data_dir`, whoever started it.

    Parts are named as in `pids`: `kafka`, `broker`, `postgres`, `api`, `connector`, `worker-1`...
    """

    def __init__(self, data_dir: Path) -> None:
        self.data_dir = data_dir

    @property
    def endpoints(self) -> Endpoints:
        """How to reach the stack. It is read again each time, since `pids` change."""
        return read_endpoints(self.data_dir)

    @property
    def parts(self) -> list[str]:
        """The names of the servers and the roles."""
        return [*SERVERS, *self.endpoints.monitor_urls]

    def pid(self, part: str) -> int:
        """Return the part's process id. If the part is down, wait until it is started again."""
        if part not in self.parts:
            raise StackError(f"the stack has no part {part!r}, only {', '.join(self.parts)}")
        return wait_until(
            lambda: pid if is_running(pid := self.endpoints.pids.get(part, 0)) else None,
            f"{part} was not started again",
        )

    def kill(self, part: str, number: int = signal.SIGKILL) -> None:
        """End a part, and return once it is gone. `up` then starts it again."""
        pid = self.pid(part)
        if number == signal.SIGKILL:
            signal_tree(pid, number)
        else:
            os.kill(pid, number)
        wait_until(lambda: self.endpoints.pids.get(part) != pid, f"{part} did not end", step=0.02)

    def take_down(self, part: str, number: int = signal.SIGKILL) -> None:
        """End a part, and keep it dead until `bring_up`."""
        self.pid(part)
        down_marker(self.data_dir, part).touch()
        self.kill(part, number)

    def bring_up(self, part: str) -> None:
        """Let `up` start the part again. It is not ready yet: see `wait_ready`."""
        down_marker(self.data_dir, part).unlink(missing_ok=True)

    @contextmanager
    def down(self, part: str, number: int = signal.SIGKILL) -> Iterator[None]:
        """Keep a part dead for the length of the block, and then wait until it is ready."""
        try:
            self.take_down(part, number)
            yield
        finally:
            self.bring_up(part)
        self.wait_ready(part)

    @contextmanager
    def frozen(self, part: str) -> Iterator[None]:
        """Keep a part stopped, with its connections open, for the length of the block."""
        self.freeze(part)
        try:
            yield
        finally:
            self.thaw(part)

    def freeze(self, part: str) -> None:
        """SIGSTOP a part and its children, until `thaw`."""
        pid = self.pid(part)
        os.kill(pid, signal.SIGSTOP)  # First, so that it forks no child behind our back.
        signal_tree(pid, signal.SIGSTOP)

    def thaw(self, part: str) -> None:
        """Let a frozen part continue."""
        signal_tree(self.pid(part), signal.SIGCONT)

    def wait_ready(self, *parts: str, timeout: float = 180) -> None:
        """Wait until these parts answer, or all of them if none is named."""
        waiting = list(parts or self.parts)

        def ready() -> bool:
            # In order: while a server is down, a role's answer says little.
            while waiting and is_ready(waiting[0], self.endpoints):
                del waiting[0]
            return not waiting

        def failure() -> str:
            late, cause = waiting[0], why_not_ready(waiting[0], self.endpoints)
            return f"{late} is not ready: {cause}\n{self.log_tails(late)}"

        wait_until(ready, failure, timeout, 0.2)

    def log(self, part: str) -> str:
        """Read all that is kept of the part's log."""
        return part_log(self.data_dir, part).text()

    def log_tails(self, *parts: str, lines: int = 25) -> str:
        """The ends of these parts' logs, or of every log, each under a heading."""
        names = parts or sorted(file.stem for file in self.data_dir.glob("logs/*.log"))
        return "\n".join(
            f"==> {name} <==\n{part_log(self.data_dir, name).tail(lines)}" for name in names
        )


class LocalStack(RunningStack):
    """Runs `tidegate up` as a child process: `with LocalStack(folder) as stack: ...`

    `settings` are `TIDEGATE_*` variables for the roles. The stack ends with the thread that
    started it, even if that is killed. It can be started again after `stop`.
    """

    def __init__(
        self,
        data_dir: Path,
        *,
        workers: int = 1,
        connectors: int = 1,
        servers_only: bool = False,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(data_dir)
        self.arguments = [
            *(*TIDEGATE, "up", f"--data-dir={data_dir}"),
            *(f"--workers={workers}", f"--connectors={connectors}"),
            *(["--servers-only"] if servers_only else []),
        ]
        self._settings = settings or {}
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> Self:
        """Start the stack and wait until it is ready, or raise `StackError` with `up`'s output."""
        log = part_log(self.data_dir, "up")
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        log.path.parent.mkdir(mode=0o700, exist_ok=True)
        environment = {**os.environ, **self._settings}
        log.write(_STARTING.encode())
        command = Command(self.arguments, environment, orphan_signal=signal.SIGTERM)
        self.process = process = command.spawn()
        self._copier = log.follow(process)
        try:
            # No limit here: a first download may be slow, and `up` limits every other step.
            while process.poll() is None:
                with suppress(StackError):
                    if self.endpoints.supervisor_pid == process.pid:
                        return self
                time.sleep(0.05)
        except BaseException:
            self.stop()
            raise
        self._copier.join(5)
        said = log.text().rpartition(_STARTING)[2].strip()
        raise StackError(f"`tidegate up` exited with status {process.returncode}:\n{said}")

    def stop(self) -> None:
        """Stop every part, frozen ones too, and wait until they are gone."""
        if self.process is None or self.process.poll() is not None:
            return
        tree = process_tree(self.process.pid)
        self.process.terminate()
        try:
            self.process.wait(90)
        except subprocess.TimeoutExpired:
            signal_tree(self.process.pid, signal.SIGKILL)
            self.process.wait()
        wait_until(lambda: not any(map(is_running, tree)), "a part is still running", 30)
        self._copier.join(5)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()
