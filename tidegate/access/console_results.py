"""What came of each form that a console session has sent. All API processes share it.

A result may hold a password or a row, so it is encrypted with a key derived from the session's
secret, which Postgres does not have.
"""

import base64
import hmac
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from cryptography.fernet import Fernet

from tidegate.access.store import digest_of
from tidegate.db.connections import Connection, load_queries

_SQL = load_queries(__name__)
_LIFETIME = timedelta(hours=1)


class Stored(NamedTuple):
    at: datetime
    state: Literal["running", "interrupted", "ended"]
    outcome: bytes | None
    """None until it has ended, and again an hour later."""


@dataclass(frozen=True)
class Results:
    """Those of one session."""

    connection: Connection
    secret: str

    def claim(self, id: str) -> int | None:
        """Take on a form, and return a mark for `has_acted`. Returns None if it was sent before."""
        self.connection.execute(_SQL["forget"], [_LIFETIME])
        claimed = self.connection.execute(_SQL["claim"], self._key(id)).fetchone()
        return claimed[0] if claimed else None

    def has_acted(self, actor: str, mark: int) -> bool:
        """Whether the audit log has a change by this actor since the claim."""
        return self.connection.execute(_SQL["has_acted"], [mark, actor]).fetchone() == (True,)

    def finish(self, id: str, outcome: bytes, *, may_repeat: bool) -> None:
        values = {"outcome": self._cipher().encrypt(outcome), "may_repeat": may_repeat}
        self.connection.execute(_SQL["finish"], self._key(id) | values)

    def read(self, id: str) -> Stored | None:
        values = self._key(id) | {"lifetime": _LIFETIME}
        if not (found := self.connection.execute(_SQL["read"], values, binary=True).fetchone()):
            return None
        at, state, sealed = found
        return Stored(at, state, sealed and self._cipher().decrypt(sealed))

    def _key(self, id: str) -> dict[str, object]:
        return {"session": digest_of(self.secret), "id": id}

    def _cipher(self) -> Fernet:
        key = hmac.digest(self.secret.encode(), b"results", "sha256")
        return Fernet(base64.urlsafe_b64encode(key))
