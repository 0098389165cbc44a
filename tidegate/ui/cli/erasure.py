"""The steps of an erasure, of a column or of rows: show the plan, ask, erase and report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import typer

from tidegate.answers import parse
from tidegate.erasure.models import Erasure, RowErasure
from tidegate.ui.cli import output
from tidegate.ui.cli.commands.jobs import waiting
from tidegate.ui.cli.session import Exit, confirm, connect

Answer = TypeVar("Answer", Erasure, RowErasure)


@dataclass(frozen=True)
class Eraser(Generic[Answer]):
    route: str
    answer: type[Answer]
    describe: Callable[[Answer, Callable[[str], None]], None]
    what_is_left: str

    def run(
        self,
        source: str,
        body: dict[str, object],
        *,
        question: str,
        job: str,
        dry_run: bool,
        yes: bool,
        as_json: bool,
    ) -> None:
        path = f"/sources/{source}/{self.route}"
        with connect(source) as api:
            if not (dry_run or yes):
                planned = parse(self.answer, api.post(path, body | {"dry_run": True}, patient=True))
                self.describe(planned, output.note)
                confirm(question, yes)
            with waiting(api, job, source):
                done = parse(self.answer, api.post(path, body | {"dry_run": dry_run}, patient=True))
        if as_json:
            output.print_json(done)
        else:
            self.describe(done, output.say)
            if not dry_run:
                output.note(self.what_is_left)
        if done.warnings:
            raise typer.Exit(Exit.NO)
