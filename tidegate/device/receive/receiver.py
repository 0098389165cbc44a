"""Fetches the releases that this device should have, and keeps its tables equal to them.

There is one request, the *report*: it says all that the device holds, and the answer has the next
chunks. A report is sent at each connection and each change, and again until it is answered.

In the middle of a download, the report goes before those chunks are stored, so that the cloud makes
the next ones meanwhile. If they then do not fit, the next report says so.
"""

from __future__ import annotations

import logging
import math
import random
import secrets
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tidegate.wire.releases import MAX_CHUNKS, REPORT_KIND, Answer, inflate_chunk, is_reserved
from tidegate.wire.settings import BUILT_IN

from ..errors import DeviceError
from ..link import messages
from ..link.messages import Message
from ..settings.config import Config
from ..sqlite.database import Database, change_stamp, is_busy
from .copy import Copy, Holding
from .pace import Pace
from .settings import CloudSettings
from .target import Target

log = logging.getLogger(__name__)

_LOOK_SECONDS, _BUSY_RETRY_SECONDS = 1.0, 0.1
_FIRST_RETRY_DELAY, _MAX_RETRY_DELAY = 2.0, 60.0
_BUSY_REPORT_SECONDS = 30.0
_BUSY = "it waits for the application, which keeps a transaction open"
_ON_TRIAL = "the settings are on trial"
_FAULTS = (sqlite3.Error, DeviceError, OSError)
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


@dataclass
class _Retry:
    """A fault, and when to try again."""

    error: str | None = None
    at: float = -math.inf
    delay: float = _FIRST_RETRY_DELAY

    def fail(self, what: str, error: Exception, now: float) -> None:
        text = (error.public if isinstance(error, DeviceError) else str(error))[:500]
        text = text.encode(errors="replace").decode()  # A name in SQLite may be any bytes.
        if text != self.error:
            log.error("cannot %s: %s", what, text)
        self.error, self.at = text, now + self.delay
        self.delay = min(2 * self.delay, _MAX_RETRY_DELAY)


@dataclass
class _Upkeep(_Retry):
    """What is known of one publication's tables since the agent started."""

    busy_since: float = math.inf
    has_drifted: bool = False
    # When every row is compared next, and the file's stamp when the tables were last untouched.
    compare_at: float = -math.inf
    stamp: object = None


class Receiver:
    """Takes a `step` in each of the agent's. What it stores commits apart from the state file."""

    def __init__(self, settings: CloudSettings, database: Database) -> None:
        config = settings.config
        self._settings, self._pace = settings, Pace(config.max_bytes_per_second)
        # Whether the cloud may have other settings.
        self._is_in_doubt = False
        self._path = config.receive_db or config.db
        own = Database(config.receive_db) if config.receive_db else database
        self._target = Target(own, may_cascade=config.receive_cascade)
        self._copy: Copy | None = None
        self._holdings: dict[str, Holding] = {}
        self._upkeep: dict[str, _Upkeep] = {}
        # Answers that are not stored yet, and where they will bring their publication.
        self._unstored: list[Answer] = []
        self._ahead: dict[str, Holding] = {}
        self._may_go_ahead = True
        self._fault = _Retry()
        self._is_online = self._has_news = False
        self._reported: dict[str, Any] | None = None
        # The id of the last report. A status names it, so that the cloud notices if it lacks it.
        self.report_id = secrets.token_hex(4)

    @property
    def _config(self) -> Config:
        return self._settings.config

    def close(self) -> None:
        if self._copy:
            self._copy.close()
        self._copy, self._unstored, self._ahead = None, [], {}

    def set_online(self, online: bool) -> None:
        self._is_online = online
        self._pace.note_connection()
        self._is_in_doubt = bool(self._settings.editions)
        if self._is_in_doubt:
            self._renew_report()

    @property
    def holds_rows(self) -> bool:
        """Whether batches wait, since the cloud may have a new exclusion.

        It needs no time limit: a cloud that does not answer sends no receipts either.
        """
        return self._is_in_doubt and not self._fault.error

    @property
    def wake_at(self) -> float:
        report_at = self._pace.wake_at(has_news=self._has_news)
        written = [e for e in self._holdings.values() if e.is_complete and e.name not in BUILT_IN]
        upkeep = [self._upkeep_of(each).at for each in written]
        local = min(upkeep, default=math.inf) if self._copy else self._fault.at
        if self._ahead:
            return -math.inf
        return min(local, report_at if self._can_report else math.inf)

    @property
    def _can_report(self) -> bool:
        """It cannot say what it holds until the copy is open, or has failed to open."""
        return self._is_online and (self._copy is not None or self._fault.error is not None)

    @property
    def faults(self) -> dict[str, str]:
        """What keeps each publication from being written, or under "" all of them."""
        failed = {name: error for name in self._holdings if (error := self._error_of(name))}
        return {"": self._fault.error} if self._fault.error else failed

    @property
    def problems(self) -> list[str]:
        return [f"{name!r}: {text}" if name else text for name, text in self.faults.items()]

    @property
    def is_settled(self) -> bool:
        """Whether the cloud has heard all, and there is nothing to fetch or to write."""
        is_waiting = any(each.busy_since < math.inf for each in self._upkeep.values())
        return self._pace.due_at == math.inf and not (self._has_news or is_waiting or self._ahead)

    def step(self, now: float, answers: Sequence[bytes], budget: float) -> list[Message]:
        """Store the answers' chunks, write what is whole, and return a report if one is due."""
        try:
            if self._copy is None and now >= self._fault.at:
                self._open()
            if self._ahead or self._pace.is_due(now, has_news=False):
                self._store_all()
            for payload in answers:
                self._receive(payload, now)
            if copy := self._copy:
                for holding in list(copy.holdings.values()):
                    if holding.is_complete and holding.name in BUILT_IN:
                        self._keep_settings(copy, holding)
                    elif holding.is_complete and now >= self._upkeep_of(holding).at:
                        self._keep(copy, holding, now)
        except _FAULTS as error:
            self.close()
            if is_busy(error):
                self._fault.at = now + _BUSY_RETRY_SECONDS
            else:
                self._fault.fail("receive", error, now)
        if self._settings.pass_time(now, is_online=self._is_online):
            self._renew_report()
        self._pace.limit(self._config.max_bytes_per_second)
        return self._report(now, budget)

    def _open(self) -> None:
        self._create_receive_db()
        self._copy = Copy(Path(f"{self._config.state}.received"), self._target.encoding())
        self._holdings, self._fault.error = self._copy.holdings, None
        for holding in list(self._holdings.values()):
            if not all(self._is_allowed(holding.name, table.name) for table in holding.tables):
                self._copy.forget(holding.name)
        self._upkeep = {n: each for n, each in self._upkeep.items() if n in self._holdings}

    def _create_receive_db(self) -> None:
        if (path := self._config.receive_db) and not path.exists():
            with closing(sqlite3.connect(path)) as connection:
                connection.execute("PRAGMA user_version = 0")

    def _is_allowed(self, publication: str, table: str) -> bool:
        if publication in BUILT_IN:  # Those stay in the copy.
            return is_reserved(table)
        return table.lower() in map(str.lower, self._config.receive_tables)

    def _upkeep_of(self, holding: Holding) -> _Upkeep:
        return self._upkeep.setdefault(holding.name, _Upkeep())

    def _error_of(self, name: str) -> str | None:
        if name in BUILT_IN:
            return self._settings.error_of(name)
        return self._upkeep[name].error if name in self._upkeep else None

    def _renew_report(self) -> None:
        """Have a report sent, and take no answer to an earlier one."""
        self.report_id, self._reported = secrets.token_hex(4), None

    def _receive(self, payload: bytes, now: float) -> None:
        try:
            answer = Answer.decode(payload)
            if answer.request_id != self.report_id:  # A late one could put the copy back.
                if answer.request_id is None:
                    self._pace.note_nudge(now)
                    self._is_in_doubt |= answer.settings
                return
            self._settings.note_answer()
            self._is_in_doubt = answer.settings
            self._unstored.append(answer)
            if answer.follows and len(self._unstored) < 2 * MAX_CHUNKS:
                self._pace.note_part(now)
                return
            self._ahead = self._look_ahead(answer)
        except _MALFORMED as error:
            log.warning("ignored a part of a release: %s", error)
            return
        size = sum(len(each.chunk) for each in self._unstored)
        if not (self._ahead or self._store_all()):
            return
        # A cloud that has more and sends nothing is busy, so its devices spread out.
        again_in = 0 if answer.chunk else random.uniform(0.5, 3) if answer.more else math.inf
        self._pace.note_answer(size, now, again_in)

    def _look_ahead(self, answer: Answer) -> dict[str, Holding]:
        """Return the holding after this answer, if it is the last of several within a download."""
        if not (answer.chunk and self._may_go_ahead and 1 < len(self._unstored) <= MAX_CHUNKS):
            return {}
        chunk = inflate_chunk(answer.chunk)
        holding = self._holdings.get(chunk["publication"])
        if not (holding and holding.fetching == chunk["edition"] and chunk.get("next")):
            return {}
        return {holding.name: replace(holding, after=chunk["next"])}

    def _store_all(self) -> bool:
        """Store the answers that have come. Returns False if one is malformed."""
        answers, self._unstored, self._ahead = self._unstored, [], {}
        if not (self._copy and answers):
            return True
        try:
            for answer in answers:
                self._store(self._copy, answer)
        except _MALFORMED as error:
            log.warning("ignored a part of a release: %s", error)
            self._may_go_ahead = False  # Or it would ask for the same at once, again and again.
        else:
            self._may_go_ahead = True
        return self._may_go_ahead

    def _store(self, copy: Copy, answer: Answer) -> None:
        for name in self._settings.editions.keys() & answer.gone:
            self._settings.forget(name)
        for name in copy.holdings.keys() & answer.gone:
            log.info("the publication %r is deleted. Its tables stay as they are", name)
            copy.forget(name)
            self._upkeep.pop(name, None)
        if not answer.chunk:
            return
        chunk = inflate_chunk(answer.chunk)
        for table in chunk.get("tables", ()):
            if not self._is_allowed(chunk["publication"], table["name"]):
                raise ValueError(f"{table['name']!r} is not in receive_tables")
        before = copy.holdings.get(chunk["publication"])
        copy.store(chunk)
        if (holding := copy.holdings.get(chunk["publication"])) and holding != before:
            upkeep = self._upkeep_of(holding)
            upkeep.at, upkeep.error, self._fault.delay = -math.inf, None, _FIRST_RETRY_DELAY

    def _keep_settings(self, copy: Copy, holding: Holding) -> None:
        if holding.copy and self._settings.editions.get(holding.name) != holding.copy:
            self._settings.take(holding.name, holding.copy, copy.rows_of(holding))
            self._renew_report()
        if holding.applied != holding.copy and self._settings.is_applied(holding.name):
            copy.note_applied(holding, had_drifted=False)
            _log_write(holding, is_new=True, had_drifted=False)

    def _keep(self, copy: Copy, holding: Holding, now: float) -> None:
        """Write a new release, or look for local edits and repair them."""
        upkeep, is_new = self._upkeep_of(holding), holding.copy != holding.applied
        try:
            if (
                is_new
                or holding.whole
                or upkeep.has_drifted
                or self._is_touched(copy, holding, now)
            ):
                self._create_receive_db()
                was_edited = self._target.write(holding, copy.path, in_full=upkeep.has_drifted)
                had_drifted = upkeep.has_drifted or (is_new and was_edited)
                copy.note_applied(holding, had_drifted=had_drifted)
                _log_write(holding, is_new=is_new, had_drifted=had_drifted)
        except _FAULTS as error:
            if is_busy(error):
                upkeep.at, upkeep.busy_since = (
                    now + _BUSY_RETRY_SECONDS,
                    min(upkeep.busy_since, now),
                )
                return
            upkeep.fail(f"write the publication {holding.name!r}", error, now)
            upkeep.busy_since, upkeep.stamp = math.inf, None
            self.close()  # The fault may be the copy's, which is checked when it opens.
            self._open()
            return
        self._upkeep[holding.name] = _Upkeep(
            at=now + _LOOK_SECONDS, compare_at=upkeep.compare_at, stamp=upkeep.stamp
        )

    def _is_touched(self, copy: Copy, holding: Holding, now: float) -> bool:
        """Return whether the tables or their triggers need a write. Notes whether rows differ."""
        upkeep, stamp = self._upkeep_of(holding), change_stamp(self._path)
        if upkeep.compare_at == -math.inf:
            upkeep.compare_at = now + self._config.rescan_interval
        if stamp == upkeep.stamp and now < upkeep.compare_at:
            return False
        self._create_receive_db()
        is_touched = not self._target.is_untouched(holding)
        # No trigger sees an incremental write to a BLOB, so all is compared now and then.
        if now >= upkeep.compare_at or (is_touched and upkeep.busy_since == math.inf):
            upkeep.has_drifted = self._target.differs(holding, copy.path)
            upkeep.compare_at = now + self._config.rescan_interval
        upkeep.stamp = None if is_touched else stamp
        return is_touched or upkeep.has_drifted

    def _report(self, now: float, budget: float) -> list[Message]:
        size = 0 if self._fault.error else self._pace.chunk_bytes(budget)
        # Settings outlast the copy, and the cloud has to say if they are gone.
        held = {**{name: Holding(name) for name in self._settings.editions}, **self._holdings}
        report = {
            "tables": list(self._config.receive_tables),
            "publications": [
                self._describe(each, now) for each in {**held, **self._ahead}.values()
            ],
            "error": self._fault.error,
            "max_bytes": bool(size),
        }
        self._has_news = report != self._reported
        if not (self._can_report and self._pace.is_due(now, has_news=self._has_news)):
            return []
        if self._has_news or not self._pace.awaits_answer:  # A slow answer still fits a repeat.
            self.report_id = secrets.token_hex(4)
        self._reported, self._has_news = report, False
        self._pace.note_sent(now)
        fields = _without_defaults({**report, "max_bytes": size})
        head = {"request_kind": REPORT_KIND, "request_id": self.report_id}
        return [messages.compose(messages.STATUS, **head, **fields)]

    def _describe(self, holding: Holding, now: float) -> dict[str, Any]:
        upkeep, error = self._upkeep_of(holding), self._error_of(holding.name)
        note = _BUSY if now - upkeep.busy_since > _BUSY_REPORT_SECONDS else None
        if holding.name in BUILT_IN and not (error or self._settings.is_applied(holding.name)):
            note = _ON_TRIAL
        return _without_defaults(
            {
                "name": holding.name,
                "copy": holding.copy,
                "fetching": holding.fetching,
                "after": holding.after,
                "applied": holding.applied,
                "error": error,
                "note": note,
                "drifted": upkeep.has_drifted,
                "drifts": holding.drifts,
            }
        )


def _without_defaults(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _log_write(holding: Holding, *, is_new: bool, had_drifted: bool) -> None:
    if had_drifted:
        log.warning("the tables of %r were edited on this device, and are put back", holding.name)
    if is_new:
        log.info("applied release %d of %r", holding.release, holding.name)
