"""Waits for completeness over the API. The command line and the pytest plugin share it."""

import time
from collections.abc import Callable
from typing import Any

from tidegate.answers import parse
from tidegate.completeness.models import Completeness
from tidegate.terminal import counted

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


def wait_for(get: Callable[..., Any], through: str | None, timeout: float | None) -> Completeness:
    """Ask until the devices are complete through a time, or the timeout. Returns the last answer.

    `get` calls the route with these query parameters. None is now, by the cloud's clock.
    """
    began, query = time.monotonic(), {"through": through} if through else {}
    while True:
        answer = parse(Completeness, get(ask=True, **query))
        query, waited = {"through": answer.through.isoformat()}, time.monotonic() - began
        if answer.is_complete or (timeout is not None and waited >= timeout):
            return answer
        time.sleep(min(max(waited / 5, _FIRST_PAUSE), _LONGEST_PAUSE))


def describe_laggards(answer: Completeness) -> list[str]:
    """Say in a line each who is behind."""
    lines = []
    for each in answer.laggards:
        if each.complete_through:
            state = f"complete through {each.complete_through.isoformat(' ', 'seconds')}"
        else:
            state = "cannot prove that it is complete" if each.last_seen_at else "never seen"
        lines.append(f"{each.device}: {state}" + f" ({', '.join(each.tables)})" * bool(each.tables))
    if more := answer.behind - len(lines):
        lines.append(f"and {counted(more, 'more device')}")
    return lines or ["no device has been seen"]
