"""The loop that every role's background work runs in."""

import asyncio

import pytest

from tidegate.background import BackgroundLoop
from tidegate.errors import Unavailable


def run(loop, *results):
    """Have a step return or raise each of these, and return the problem that each step found."""
    script, problems = list(results), []

    async def step():
        problems.append(loop.problem)
        result = script.pop(0)
        if not script:
            loop.stopping.set()
        if isinstance(result, Exception):
            raise result
        return result

    asyncio.run(loop.run(step))
    return problems


def test_a_problem_is_logged_once_until_it_changes_or_clears(caplog):
    errors = [Unavailable(text) for text in ("down 1 s", "down 2 s", "full")]
    problems = run(BackgroundLoop("job", retry_seconds=0), *errors, 0, errors[2], 0)
    assert problems == [None, "down 1 s", "down 2 s", "full", None, "full"]
    assert caplog.messages == ["job: down 1 s", "job: full", "job: full"]
    assert not any(record.exc_info for record in caplog.records)


def test_an_unexpected_error_is_retried_with_its_traceback_or_ends_the_loop(caplog):
    assert run(BackgroundLoop("job", retry_seconds=0), KeyError(), 0) == [None, "KeyError"]
    assert caplog.records[0].exc_info[0] is KeyError
    with pytest.raises(KeyError):
        run(BackgroundLoop("job", retry_on=(Unavailable,)), KeyError(), 0)


def test_a_step_runs_again_only_when_woken_and_no_wake_up_is_lost():
    loop, steps = BackgroundLoop("job"), []

    async def step():
        steps.append(len(steps))
        if len(steps) == 1:
            loop.wake.set()

    async def steps_so_far():
        for _ in range(10):
            await asyncio.sleep(0)
        return len(steps)

    async def main():
        running = asyncio.create_task(loop.run(step))
        assert await steps_so_far() == 2
        loop.wake.set()
        assert await steps_so_far() == 3
        loop.stopping.set()
        loop.wake.set()
        await running
        assert len(steps) == 3

    asyncio.run(main())


def test_waiting_returns_the_first_result_and_may_remind(caplog):
    script = [Unavailable("down"), Unavailable("down")]

    def attempt():
        if script:
            raise script.pop()
        return 7

    assert BackgroundLoop("job", retry_seconds=0, remind_seconds=-1).wait_for(attempt) == 7
    assert caplog.messages == ["job: down"] * 2
