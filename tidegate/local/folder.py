"""The data folder: its layout, its lock, and the ports and passwords that outlast a restart."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import platformdirs
from dotenv import dotenv_values

from tidegate.files import write_durably
from tidegate.local.errors import StackError
from tidegate.local.logs import Log
from tidegate.local.ports import free_port

DATA_VARIABLE = "TIDEGATE_DATA_DIR"


def default_data_dir() -> Path:
    """Where `tidegate up` keeps its data, and where the other commands look for it."""
    return Path(os.environ.get(DATA_VARIABLE) or platformdirs.user_data_path("tidegate"))


class Kept(msgspec.Struct, kw_only=True):
    """The contents of `stack.json`."""

    format_version: Literal[1]
    postgres_password: str
    postgres_admin_password: str
    broker_password: str
    api_token: str | None = None
    ports: dict[str, Annotated[int, msgspec.Meta(ge=1, le=65535)]] = {}


class DataFolder:
    """A data folder that this process has claimed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.kept_file = path / "stack.json"
        self.kept = self._read()

    def port(self, name: str) -> int:
        if name not in self.kept.ports:
            self.kept.ports[name] = free_port(besides=self.kept.ports.values())
            self.save()
        return self.kept.ports[name]

    def save(self) -> None:
        write_private(self.kept_file, msgspec.json.format(msgspec.json.encode(self.kept)).decode())

    def subfolder(self, name: str) -> Path:
        (self.path / name).mkdir(mode=0o700, exist_ok=True)
        return self.path / name

    def log(self, part: str) -> Log:
        self.subfolder("logs")
        return part_log(self.path, part)

    def extra_config(self, file_name: str) -> str:
        """Read the user's own lines for a server. They go after ours, and so override them."""
        file = self.path / "extra" / file_name
        return file.read_text(encoding="utf-8-sig", errors="replace") if file.exists() else ""

    def extra_environment(self, part: str) -> dict[str, str]:
        """The user's own `NAME=value` lines for every role, and then for this one."""
        environment: dict[str, str] = {}
        for file_name in ("roles.env", f"{part}.env"):
            values = dotenv_values(stream=StringIO(self.extra_config(file_name)), interpolate=False)
            environment |= {name: value for name, value in values.items() if value is not None}
        return environment

    def _read(self) -> Kept:
        try:
            text = self.kept_file.read_text(encoding="utf-8-sig")
            return msgspec.json.decode(text, type=Kept)
        except FileNotFoundError:
            if any((self.path / server).exists() for server in ("postgres", "broker")):
                raise StackError(
                    f"{self.path} holds a server's folder but no stack.json with its passwords. "
                    "Restore that file, or choose another --data-dir"
                ) from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise StackError(f"cannot read {self.kept_file}: {error}") from None
        self.kept = Kept(
            format_version=1,
            postgres_password=secrets.token_hex(24),
            postgres_admin_password=secrets.token_hex(24),
            broker_password=secrets.token_hex(24),
        )
        self.save()
        return self.kept


@contextmanager
def claim(path: Path) -> Iterator[DataFolder]:
    """Make the folder if need be, and hold it against a second `up`."""
    path = path.absolute()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (path / "up.lock").open("a+")
    except OSError as error:
        raise StackError(f"cannot use {path} as the data folder: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise StackError(
                f"`tidegate up` is already running on {path} (process {lock.read().strip()}). "
                "Stop it, or choose another --data-dir"
            ) from None
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        yield DataFolder(path)


def part_log(data_dir: Path, part: str) -> Log:
    return Log(data_dir / "logs" / f"{part}.log")


def down_marker(data_dir: Path, part: str) -> Path:
    """Return the path of the file that, while it exists, keeps `up` from restarting the part."""
    return data_dir / "down" / part


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, with one that only its owner can ever have read."""
    write_durably(path, text.encode(), 0o600)
