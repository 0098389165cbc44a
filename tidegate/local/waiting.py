"""Waiting for a condition in another process."""

import time
from collections.abc import Callable
from typing import TypeVar

from tidegate.local.errors import StackError

T = TypeVar("T")


def wait_until(
    condition: Callable[[], T | None],
    failure: str | Callable[[], str],
    timeout: float = 120,
    step: float = 0.05,
) -> T:
    """Return the first true value of `condition`, or raise `StackError` saying `failure`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise StackError(f"after {timeout:g} s, {failure() if callable(failure) else failure}")
        time.sleep(step)
    return value
