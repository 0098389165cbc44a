"""One action on several things, where a refusal of one must not stop the rest."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TypeVar

import typer

from tidegate.answers import Json, Model
from tidegate.dead_letters.models import DeadLetter
from tidegate.reviews.models import ReviewView
from tidegate.ui.cli import output
from tidegate.ui.cli.session import Exit, exit_for, fail

_Answer = TypeVar("_Answer", bound=Model | None)


def chosen_ids(
    ids: list[int] | None, every: bool, filters: Json, matches: Iterable[DeadLetter | ReviewView]
) -> list[int]:
    """The ids that were given, or with `--all` those of `matches`, which is read only then."""
    if every == bool(ids):
        fail("give either ids or --all")
    if ids and any(value is not None for value in filters.values()):
        fail("filters go with --all")
    return ids or [item.id for item in matches]


def for_each(
    ids: Iterable[int],
    noun: str,
    act: Callable[[int], _Answer],
    describe: Callable[[int, _Answer], str],
    as_json: bool,
    meanwhile: Callable[[str], AbstractContextManager[None]] = output.spinner,
) -> None:
    """Act on each id, report the outcomes and exit. Any refusal fails the command.

    The JSON is a list with each answer, or with `{id, error}`.
    """
    from tidegate.client import ApiError

    results: list[Json] = []
    status = 0
    for number in ids:
        try:
            with meanwhile(f"{noun} {number}"):
                answer = act(number)
        except ApiError as error:
            status = exit_for(error)
            results.append({"id": number, "error": str(error)})
            output.note(f"error: {noun} {number}: {error}")
            if status in (Exit.DENIED, Exit.UNAVAILABLE):
                break
        else:
            results.append({"id": number} | (answer.raw if isinstance(answer, Model) else {}))
            if not as_json:
                output.say(describe(number, answer))
    if as_json:
        output.print_json(results)
    elif not results:
        output.note(f"No {noun} to act on.")
    raise typer.Exit(status)
