"""Compares a server's clock with this machine's."""

from collections.abc import Iterator

from tidegate.doctor.finding import Finding, Server, Severity
from tidegate.terminal import duration

_TOLERANCE_SECONDS = 5


def check_clock(server: Server, theirs: float, earliest: float, latest: float) -> Iterator[Finding]:
    """Yield a warning if a clock that was read between `earliest` and `latest` is far from them."""
    skew = theirs - min(max(theirs, earliest), latest)
    if abs(skew) > _TOLERANCE_SECONDS:
        yield Finding(
            server,
            Severity.WARNING,
            f"Its clock is {duration(abs(skew))} {'ahead of' if skew > 0 else 'behind'} this "
            "machine's, so the ages that Tidegate reports are wrong by as much.",
            "Run NTP on the server and on the machines of the roles.",
        )
