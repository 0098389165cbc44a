"""The account that a unit has enrolled for, and the changing of its password.

The unit makes its next password, stores it beside the present one, and only then tells the cloud
its hash. The broker has one of the two at every moment. So the unit tries both until the next one
is let in, and no power cut or lost message can lock it out.
"""

from __future__ import annotations

import hashlib
import logging
import secrets
from pathlib import Path

from tidegate.wire.requests import password_hash

from ..errors import DeviceError
from .enrolment import Credentials, store_credentials

log = logging.getLogger(__name__)


class Account:
    """`url` is where the unit enrolled, and `file` holds its `credentials`."""

    def __init__(self, url: str, file: Path, credentials: Credentials) -> None:
        self.url, self._file, self._saved = url, file, credentials
        self._tries_next = credentials.next_password is not None
        self._refusals = 0

    @property
    def password(self) -> str | None:
        """The password to connect with now."""
        return self._saved.next_password if self._tries_next else self._saved.password

    def offer(self, rotation: str) -> str:
        """Return the hash of the password for this rotation. Raises `DeviceError`.

        A password that was offered is never replaced before it works: the cloud may yet set it.
        """
        saved = self._saved
        if saved.rotation != rotation:
            wanted = saved.next_password or secrets.token_hex(24)
            saved = saved._replace(next_password=wanted, rotation=rotation)
            try:
                store_credentials(self._file, saved)
            except OSError as error:
                raise DeviceError(f"cannot write {self._file}: {error.strerror}") from None
            self._saved, self._tries_next = saved, True
            log.info("made a new password, as the cloud asks")
        password = saved.next_password or saved.password or ""
        return password_hash(password, hashlib.sha256(f"salt {password}".encode()).digest()[:4])

    def note_refused(self) -> bool:
        """Turn to the other password, if there is one. Returns whether each has been refused."""
        has_two = self._saved.next_password is not None
        self._tries_next, self._refusals = has_two and not self._tries_next, self._refusals + 1
        # The broker may change over between two attempts, so the first gets a second try.
        return self._refusals >= (3 if has_two else 1)

    def note_accepted(self, password: str | None) -> None:
        """Forget the old password, if the broker has let the unit in with the next one."""
        self._refusals = 0
        if password is None or password != self._saved.next_password:
            return
        self._saved = self._saved._replace(password=password, next_password=None)
        self._tries_next = False
        log.info("the new password works")
        try:
            store_credentials(self._file, self._saved)
        except (OSError, DeviceError) as error:  # The file has both, which does as well.
            log.warning("cannot remove the old password from %s: %s", self._file, error)
