"""Gets this unit an account of its own with an enrolment token, and keeps it in a file.

The cloud gives a name to one unit only, so a lost account needs an operator. The file therefore has
a copy, which stands in for it when it is damaged. Deleting the file gives the account up.
"""

from __future__ import annotations

import json
import logging
import re
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tidegate.files import make_folder, write_durably

from ..errors import DeviceError

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "TIDEGATE_ENROL_TOKEN"
# A file has version 2 from its first rotation on. Until then a released agent can read it too.
FORMAT_VERSIONS = (1, 2)

_NAME = "[A-Za-z0-9_-]{1,63}"
_TOKEN = re.compile(rf"tge\.({_NAME})\.[0-9a-f]{{64}}")
_FILE_START = b'{"format_version":'


class Credentials(NamedTuple):
    """What the credentials file holds: the key while the unit enrols, and then its account."""

    root: str
    key: str | None = None
    username: str | None = None
    password: str | None = None
    # The id of the last rotation, and its password until the broker has accepted that.
    rotation: str | None = None
    next_password: str | None = None

    @property
    def name(self) -> str:
        return self.root.partition("/")[2]


@dataclass(frozen=True)
class Enrolment:
    """What a unit that has no account yet needs to get one."""

    url: str
    token: str = field(repr=False)
    file: Path

    def key_for(self, root: str) -> str:
        """Return the key of earlier attempts, or store a new one. Call it just before asking.

        An image that is made from a unit which has never reached the cloud then has no key in it.
        """
        saved = load_credentials(self.file)
        if saved and saved.root == root and saved.key:
            return saved.key
        if saved and saved.password:  # The unit has a new name, which may be a mistake.
            write_durably(_earlier_file(self.file, saved.name), _encode(saved), 0o600)
        key = secrets.token_hex(32)
        self.save(Credentials(root, key))
        return key

    def save(self, credentials: Credentials) -> None:
        """Store the credentials durably, in files that only their owner can read."""
        store_credentials(self.file, credentials)


def stored_account(file: Path, name: str | None) -> tuple[Path, Credentials] | None:
    """Return the unit's account and its file. With an earlier name, that is the one it had then."""
    if saved := load_credentials(file):
        # This repairs a damaged file, and makes the copy if there is none.
        with suppress(OSError, DeviceError):
            store_credentials(file, saved)
    if saved and name not in (None, saved.name):
        saved = load_credentials(file := _earlier_file(file, name))
    return (file, saved) if saved and saved.username else None


def load_credentials(file: Path) -> Credentials | None:
    """Read the file, or its copy if it is damaged. None means that the unit has to enrol."""
    if (content := _read(file)) is None:
        return None
    if saved := _decode(file, content):
        return saved
    if saved := _decode(file, copy := _read(_copy_of(file)) or b""):
        log.warning("the credentials file %s is damaged: its copy is used", file)
        return saved
    if not (copy or _FILE_START.startswith(content.strip(b"\0\n")[: len(_FILE_START)])):
        raise DeviceError(  # It may be some other file, so it is not overwritten.
            f"the credentials file {file} is damaged. Delete it, and have an operator run"
            " `tidegate devices replace` for this device"
        )
    log.warning("the credentials file %s is damaged, so this unit has to enrol again", file)
    return None


def store_credentials(file: Path, credentials: Credentials) -> None:
    """Write the file and its copy. Raises OSError or `DeviceError`."""
    make_folder(file.parent)
    for each in (_copy_of(file), file):
        if _read(each) != (content := _encode(credentials)):
            write_durably(each, content, 0o600)


def _copy_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.copy")


def _earlier_file(file: Path, name: str | None) -> Path:
    return file.with_name(f"{file.name}.of-{name}")


def _read(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise DeviceError(f"cannot read the credentials file {file}: {error.strerror}") from None


def _encode(credentials: Credentials) -> bytes:
    fields = {name: value for name, value in credentials._asdict().items() if value is not None}
    return json.dumps({"format_version": 2 if credentials.rotation else 1, **fields}).encode()


def _decode(file: Path, content: bytes) -> Credentials | None:
    try:
        stored = json.loads(content)
        if stored.pop("format_version") not in FORMAT_VERSIONS:
            raise DeviceError(f"the credentials file {file} is from a newer agent")
        credentials = Credentials(**stored)
        return credentials if re.fullmatch(f"{_NAME}/{_NAME}", credentials.root) else None
    except (ValueError, TypeError, LookupError, AttributeError):
        return None


def source_of(token: str) -> str:
    if not (match := _TOKEN.fullmatch(token)):
        raise DeviceError(
            "the enrolment token is not whole, or is another kind of token:"
            " `tidegate enrolment-tokens create` prints one that starts with tge."
        )
    return match[1]


def checked_name(name: str, origin: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise DeviceError(f"{origin} must be 1 to 63 of A-Za-z0-9_-, not {name[:80]!r}")
    return name


def host_name() -> str:
    name = socket.gethostname().partition(".")[0]
    if name == "localhost":
        raise DeviceError("the host name is still localhost: set it, or set name or name_file")
    return checked_name(name, "the host name, which names this device,")
