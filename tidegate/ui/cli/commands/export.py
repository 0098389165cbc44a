"""`tidegate export`: a source's tables as Parquet files."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from tidegate.errors import Conflict
from tidegate.terminal import counted, inert
from tidegate.ui.cli import output
from tidegate.ui.cli.parameters import AsJson, Source, Table, source_path
from tidegate.ui.cli.session import Exit, connect, fail

_LOG_SECONDS = 10


def export(
    source: Source,
    table: Table = None,
    *,
    to: Annotated[Path, typer.Option(metavar="DIR", help="The files go in DIR/SOURCE/TABLE/.")],
    as_json: AsJson = False,
) -> None:
    """Write mirrors and their __all views as Parquet. Run again, it writes what has changed."""
    path = f"{source_path(source)}/export"
    if not find_spec("pyarrow"):
        fail("this command needs pyarrow: install Tidegate with its extra, as tidegate[export]")
    from tidegate.export.download import download

    try:
        with connect(source) as api, _progress(source) as progress:
            report = download(partial(api.lines, path), to, source, table, progress)
    except Conflict as error:
        fail(str(error), Exit.CONFLICT)
    except OSError as error:
        fail(f"cannot write {error.filename or to}: {error.strerror or error}", Exit.NO)
    for purpose in report.running_jobs:
        output.note(f"warning: a job was {purpose}. Export again when it has ended.")
    if as_json:
        output.print_json(msgspec.to_builtins(report))
        return
    if report.relations:
        output.print_table(
            ["Relation", "Rows", "Written", "Files", "Folder"],
            [[e.name, e.rows, e.written_rows, e.files, e.folder] for e in report.relations],
        )
    else:
        output.note(f"{source} has no mirror yet.")
    for name in report.removed:
        output.say(f"Removed {name}, which Postgres no longer has.")
    through = report.complete_through and output.clock(report.complete_through)
    completeness = f"complete through {through}" if through else "not known to be complete"
    output.say(f"As of {output.clock(report.exported_at)}, and {completeness}.")


@contextmanager
def _progress(source: str) -> Iterator[Callable[[str, int, int], None]]:
    """Give a function that moves a bar, or in a log adds a line now and then."""
    if not sys.stderr.isatty():
        due = time.monotonic() + _LOG_SECONDS

        def log(name: str, done: int, total: int) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + _LOG_SECONDS
                output.note(f"{name}: {done:,} of {counted(total, 'row')}")

        yield log
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(f"Comparing {source}", total=None)

        def move(name: str, done: int, total: int) -> None:
            nonlocal task
            if done in (0, total):
                bar.remove_task(task)
                if done < total:
                    task = bar.add_task(inert(name), total=total)
                else:
                    task = bar.add_task(f"Comparing {source}", total=None)
            else:
                bar.update(task, completed=done)

        yield move
