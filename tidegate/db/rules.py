"""How to name another person's Postgres session."""

from typing import NamedTuple

from tidegate.terminal import duration


class Session(NamedTuple):
    """A session with an open transaction. `state` and `seconds` are None if Postgres hides them."""

    pid: int
    role: str
    application: str
    state: str | None
    seconds: int | None
    transactions_since: int
    transaction: str

    def __str__(self) -> str:
        known = [self.role and f"role {self.role!r}", self.application and repr(self.application)]
        if self.seconds is not None:
            known.append(f"{self.state}, open for {duration(self.seconds)}")
        return f"Postgres process {self.pid} ({', '.join(filter(None, known)) or 'autovacuum'})"
