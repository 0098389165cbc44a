"""Waits over the API until devices have applied a release."""

import time
from collections.abc import Callable
from typing import Any

from tidegate.answers import parse
from tidegate.publications.models import Progress
from tidegate.terminal import counted

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0

WAITING = {
    "manual": "it has changes that are not released",
    "canary": "its changes wait for the canary to be promoted or rolled back",
    "removal": "its next release would remove most of a table's rows, and waits for a person",
    "rollback": "its tables have what was rolled back, which goes out again with the next release",
}


def wait_for_release(
    get: Callable[..., Any], release: int | None, through: str | None, timeout: float | None
) -> Progress:
    """Ask until the devices have a release, or the timeout. Returns the last answer.

    `get` calls the route with these query parameters. With no `release`, it is the one that has
    all that was committed before `through`, or before now.
    """
    began = time.monotonic()
    while True:
        query = {"release": release, "through": through}
        answer = parse(Progress, get(**{name: value for name, value in query.items() if value}))
        release, through = answer.release, answer.through.isoformat()
        waited = time.monotonic() - began
        if answer.is_complete or (timeout is not None and waited >= timeout):
            return answer
        time.sleep(min(max(waited / 5, _FIRST_PAUSE), _LONGEST_PAUSE))


def describe_wait(answer: Progress) -> list[str]:
    """Say in a line each what is still waited for."""
    if answer.release is None:
        publication = answer.publication
        reason = publication.error or WAITING.get(publication.waiting or "")
        return [reason or "its tables have not been read since then"]
    lines = [
        f"{each.device}: {each.state}" + (f": {each.error}" if each.error else "")
        for each in answer.laggards
    ]
    if more := answer.behind - len(lines):
        lines.append(f"and {counted(more, 'more device')}")
    return lines or ["no device that it is for has been seen"]
