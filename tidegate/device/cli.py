"""The `tidegate-device` command."""

from __future__ import annotations

import argparse
import dataclasses
import gc
import json
import logging
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from .capture.schema_discovery import uninstall
from .commands.check import Findings, check, recall
from .commands.run import reporting_failure, run
from .commands.status import AgentStatus, status
from .errors import DeviceError
from .queue.state import is_locked
from .settings.config import PASSWORD_VARIABLE, SETTINGS, AgentSettings, column_exclusion
from .settings.enrolment import TOKEN_VARIABLE
from .settings.selection import TableRule
from .sqlite.database import Database, is_busy

_OLDEST_SQLITE = (3, 26)
_BUSY_TIMEOUT_SECONDS = 30.0


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    try:
        with reporting_failure(arguments[1:]) if arguments[:1] == ["run"] else nullcontext():
            options = _parser().parse_args(arguments)
            if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
                raise DeviceError(f"Python has SQLite {sqlite3.sqlite_version}; 3.26 is the oldest")
            exit_status = options.command(options, _settings(options))
        sys.exit(exit_status)
    except DeviceError as error:
        sys.exit(_printable(f"tidegate-device: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)


def _run(options: argparse.Namespace, settings: AgentSettings) -> int:
    if options.timeout is not None and not (options.once and options.timeout > 0):
        raise DeviceError("--timeout takes seconds above 0, and goes with --once")
    # Rows make no cycles, and by default each page of them would start several collections.
    gc.set_threshold(50_000)
    run(settings.config(), settings.broker(), once=options.once, timeout=options.timeout)
    return 0


def _check(options: argparse.Namespace, settings: AgentSettings) -> int:
    db = settings.path("db")
    try:
        findings = check(
            db, settings.rules, settings.optional_path("state"), settings.journal_bytes
        )
    except sqlite3.Error as error:
        raise DeviceError(f"cannot read the database {db}: {error}") from None
    _print_report(findings, options.json)
    return int(findings.has_fault)


def _status(options: argparse.Namespace, settings: AgentSettings) -> int:
    _print_report(status(settings.path("state")), options.json)
    return 0


def _uninstall(_: argparse.Namespace, settings: AgentSettings) -> int:
    db, state = settings.path("db"), settings.optional_path("state")
    if state and is_locked(state):
        raise DeviceError("stop the agent first, or it will install its triggers again")
    deadline = time.monotonic() + _BUSY_TIMEOUT_SECONDS
    while True:
        try:
            with closing(Database(db)) as database:
                recall(state, database)
                removed = uninstall(database)
        except (sqlite3.Error, DeviceError) as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise DeviceError(f"cannot uninstall from {db}: {error}") from None
            time.sleep(0.05)
        else:
            _print_lines(f"Removed {removed} triggers and journals from {db}.")
            return 0


def _print_report(report: Findings | AgentStatus, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"format_version": 1, **dataclasses.asdict(report)}, indent=2))
    else:
        _print_lines(*report.lines())


def _print_lines(*lines: str) -> None:
    encoding = sys.stdout.encoding  # A gateway's locale may be plain ASCII.
    print("\n".join(map(_printable, lines)).encode(encoding, "backslashreplace").decode(encoding))


def _printable(text: str) -> str:
    """Escape control characters, so that a name cannot steer the terminal or forge a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return _printable(super().formatMessage(record))


def _settings(options: argparse.Namespace) -> AgentSettings:
    flags = {name: v for name, v in vars(options).items() if name in SETTINGS and v is not None}
    rules = [TableRule(name, keep_history=True) for name in getattr(options, "keep_history", [])]
    rules += [TableRule(name, every_change=True) for name in getattr(options, "every_change", [])]
    rules += [TableRule(name, priority="urgent") for name in getattr(options, "urgent", [])]
    rules += map(column_exclusion, getattr(options, "exclude_column", []))
    return AgentSettings(options.config, flags, rules)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tidegate-device", description="Mirror this device's SQLite tables through Tidegate."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Any, text: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(command=action)
        sub.add_argument("--config", type=Path, metavar="FILE", help="settings in TOML")
        sub.add_argument("--db", metavar="FILE", help="the application's database")
        sub.add_argument("--state", metavar="FILE", help="the agent's own file")
        return sub

    running = command("run", _run, "capture changes and send them")
    checking = command("check", _check, "say what would sync and what would not; writes nothing")
    reporting = command("status", _status, "show where each table stands")
    command("uninstall", _uninstall, "remove the agent's triggers and journals from the database")

    add = running.add_argument
    add("--mqtt-url", metavar="URL", help="mqtt://HOST[:PORT], mqtts:// for TLS, or wss://")
    add("--proxy", metavar="URL", help="an HTTP proxy, as http://HOST[:PORT]")
    add("--root", metavar="SOURCE/DEVICE", help="the device's root topic")
    add("--username", metavar="NAME", help="the device's account")
    add("--password-file", metavar="FILE", help=f"in place of {PASSWORD_VARIABLE}")
    add("--enrol-url", metavar="URL", help="the API, at which to get an account of its own")
    add("--enrol-token-file", metavar="FILE", help=f"in place of {TOKEN_VARIABLE}")
    add("--name", metavar="NAME", help="to enrol under, in place of the host name")
    add("--name-file", metavar="FILE", help="a file that holds that name")
    add("--credentials-file", metavar="FILE", help="keeps that account (STATE.credentials)")
    add("--ca-file", metavar="FILE", help="the authority to trust in place of the system's")
    add("--cert-file", metavar="FILE", help="a client certificate")
    add("--key-file", metavar="FILE", help="its private key")
    add("--flush-interval", type=float, metavar="SECONDS", help="how long changes wait (5)")
    add("--status-interval", type=float, metavar="SECONDS", help="between signs of life (60)")
    add("--wire-format", metavar="FORMAT", help="compact, where the cloud offers it, or json")
    add("--rescan-interval", type=float, metavar="SECONDS", help="between whole reads (3600)")
    add("--local-retention-bytes", type=int, metavar="N", help="the queue's bound (256 MiB)")
    add("--journal-rows", type=int, metavar="N", help="the journal's bound (300,000)")
    add("--monthly-bytes", type=int, metavar="N", help="the link's budget for a month")
    add("--max-bytes-per-second", type=int, metavar="N", help="the most to send")
    add("--urgent", action="append", default=[], metavar="TABLE", help="send these first")
    add("--receive-cascade", action="store_true", default=None, help="let foreign keys cascade")
    add("--once", action="store_true", help="exit 0 when all is receipted")
    add("--timeout", type=float, metavar="SECONDS", help="with --once, when to give up")
    for sub in (running, checking):
        many: dict[str, Any] = {"action": "append", "metavar": "TABLE"}
        sub.add_argument("--include-table", dest="include_tables", help="sync only these", **many)
        sub.add_argument("--exclude-table", dest="exclude_tables", help="never sync these", **many)
        sub.add_argument(
            "--keep-history", default=[], help="keep their deleted rows in the mirror", **many
        )
        sub.add_argument(
            "--receive-table", dest="receive_tables", help="let the cloud write these", **many
        )
        sub.add_argument("--receive-db", metavar="FILE", help="write them there, and not in --db")
        sub.add_argument("--every-change", default=[], help="send each change of these", **many)
        sub.add_argument(
            "--journal-bytes",
            type=int,
            metavar="N",
            help="the bound of each such table's journal (64 MiB)",
        )
        many["metavar"] = "TABLE.COLUMN"
        sub.add_argument("--exclude-column", default=[], help="never send these", **many)
    for sub in (checking, reporting):
        sub.add_argument("--json", action="store_true", help="print JSON")
    return parser
