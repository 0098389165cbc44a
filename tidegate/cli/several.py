"""One action on several things, where a refusal of one must not stop the rest."""

from collections.abc import Callable, Iterable

import typer

from tidegate.cli import output
from tidegate.cli.session import Exit, exit_for, fail


def chosen_ids(
    ids: list[int] | None, every: bool, filters: output.Json, matches: Iterable[output.Json]
) -> list[int]:
    """The ids that were given, or with `--all` those of `matches`, which is read only then."""
    if every == bool(ids):
        fail("give either ids or --all")
    if ids and any(value is not None for value in filters.values()):
        fail("filters go with --all")
    return ids or [item["id"] for item in matches]


def for_each(
    ids: Iterable[int],
    noun: str,
    act: Callable[[int], output.Json | None],
    tell: Callable[[output.Json], str],
    as_json: bool,
) -> None:
    """The JSON is a list with each answer, or with `{id, error}`. Any refusal fails the command."""
    from tidegate.client import ApiError

    results: list[output.Json] = []
    status = 0
    for number in ids:
        try:
            with output.working(f"{noun} {number}"):
                results.append({"id": number} | (act(number) or {}))
        except ApiError as error:
            status = exit_for(error)
            results.append({"id": number, "error": str(error)})
            output.note(f"error: {noun} {number}: {error}")
            if status in (Exit.DENIED, Exit.UNAVAILABLE):
                break
        else:
            if not as_json:
                output.say(tell(results[-1]))
    if as_json:
        output.print_json(results)
    elif not results:
        output.note(f"No {noun} to act on.")
    raise typer.Exit(status)
