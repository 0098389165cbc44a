"""Gets this unit an account of its own with an enrolment token, and keeps it in a file."""

from __future__ import annotations

import json
import os
import re
import secrets
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .errors import DeviceError

TOKEN_VARIABLE = "TIDEGATE_ENROL_TOKEN"
FORMAT_VERSION = 1

_NAME = "[A-Za-z0-9_-]{1,63}"
_TOKEN = re.compile(rf"tge\.({_NAME})\.[0-9a-f]{{64}}")


class Credentials(NamedTuple):
    """What the credentials file holds: the key while the unit enrols, and then its account."""

    root: str
    key: str | None = None
    username: str | None = None
    password: str | None = None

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
            self.file.replace(_earlier_file(self.file, saved.name))
        key = secrets.token_hex(32)
        self.save(Credentials(root, key))
        return key

    def save(self, credentials: Credentials) -> None:
        """Replace the file at once and durably, with one that only its owner can read."""
        draft = self.file.with_name(f"{self.file.name}.new")
        draft.unlink(missing_ok=True)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump({"format_version": FORMAT_VERSION, **credentials._asdict()}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.file)
        folder = os.open(self.file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def stored_account(file: Path, name: str | None) -> Credentials | None:
    """Return the unit's account. A unit that goes back to an earlier name has that one's again."""
    saved = load_credentials(file)
    if saved and name not in (None, saved.name):
        saved = load_credentials(_earlier_file(file, name))
    return saved if saved and saved.username else None


def _earlier_file(file: Path, name: str | None) -> Path:
    return file.with_name(f"{file.name}.of-{name}")


def load_credentials(file: Path) -> Credentials | None:
    try:
        stored = json.loads(file.read_bytes())
        if stored.pop("format_version") != FORMAT_VERSION:
            raise DeviceError(f"the credentials file {file} is from a newer agent")
        credentials = Credentials(**stored)
        if not re.fullmatch(f"{_NAME}/{_NAME}", credentials.root):
            raise ValueError(credentials.root)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise DeviceError(f"cannot read the credentials file {file}: {error.strerror}") from None
    except (ValueError, TypeError, LookupError, AttributeError):
        raise DeviceError(
            f"the credentials file {file} is damaged. Delete it, and have an operator run"
            " `tidegate devices replace` for this device"
        ) from None
    return credentials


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
