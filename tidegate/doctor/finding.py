"""One thing that is wrong with a server, and the check of its clock that all three share."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from tidegate.terminal import duration

_TOLERANCE_SECONDS = 5


class Server(StrEnum):
    POSTGRES = "postgres"
    KAFKA = "kafka"
    RABBITMQ = "rabbitmq"


class Severity(StrEnum):
    ERROR = "error"
    """Tidegate does not work correctly until this is fixed."""
    WARNING = "warning"
    """Tidegate works, but with a risk or a limit that its operator should know."""


@dataclass(frozen=True)
class Finding:
    """A problem and its fix, each in whole sentences that never quote a password or a URL."""

    server: Server
    severity: Severity
    problem: str
    fix: str
    loses_data: bool = False
    """Whether something acknowledged can be lost. Roles report these when they start."""


def check_clock(server: Server, theirs: float, earliest: float, latest: float) -> Iterator[Finding]:
    """Yield a warning if a clock that was read between `earliest` and `latest` is far from them."""
    skew = theirs - min(max(theirs, earliest), latest)
    if abs(skew) > _TOLERANCE_SECONDS:
        yield Finding(
            server,
            Severity.WARNING,
            f"Its clock is {duration(abs(skew))} {'ahead of' if skew > 0 else 'behind'} this "
            "machine's, so the ages that a command shows, or the latency, may be wrong by as much.",
            "Run NTP on the server and on the machines of the roles.",
        )
