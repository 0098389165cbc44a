"""One thing that is wrong with a server, and how to fix it."""

from dataclasses import dataclass
from enum import StrEnum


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
