"""The agent without its network and clock: messages and the time go in, messages come out.

One step is one transaction of the state file:

    downlink.py  applies controls and receipts to each table's stream (protocol/stream.py)
    tables.py    discovers the schema and installs triggers (selection.py, sqlite/journal.py)
    verify.py    answers the cloud's verify requests
    capture.py   reads changed rows (sqlite/rows.py) and queues them
    lineage.py   makes batches. A status follows if one is due (protocol/status_requests.py)

Messages are handed out only after the commit, so a kill at any moment loses nothing.
"""

from __future__ import annotations

import logging
import math
import uuid
from collections.abc import Sequence

from . import downlink
from .conditions import ROWS_SKIPPED, Condition
from .config import Config
from .lineage import DROPPED, LocalLineage
from .protocol import messages
from .protocol.messages import BATCH_BYTES, Message
from .protocol.status_requests import StatusRequests
from .sqlite.database import Database
from .state import State, StateError
from .tables import Tables
from .verify import Verifier

log = logging.getLogger(__name__)

POLL_INTERVAL = 1.0
_SCANS_PER_STEP = 8


class Agent:
    """Captures one database's changes, and decides what to send, one `step` at a time."""

    def __init__(self, config: Config, *, once: bool = False) -> None:
        """With `once`, it sends the changes made so far and does not poll for more."""
        self.state = State(config.state)
        # Whether the next step has work to do even if no message comes.
        self.has_work = False
        self.problems: dict[str, str] = {}
        self.conditions: list[Condition] = []
        self._config, self._once = config, once
        self._database = Database(config.db)
        self._tables: Tables | None = None
        self._status_requests: StatusRequests | None = None
        self._verifier = Verifier()
        self._poll_at = self._flush_at = -math.inf

    def close(self) -> None:
        self._verifier.close()
        self.state.close()

    def set_online(self, online: bool) -> None:
        """Start or stop sending. Call it at each new connection to the broker, and at its loss."""
        self._status_requests = StatusRequests() if online else None
        for lineage in self._tables.lineages.values() if self._tables else ():
            lineage.stream.disconnect()

    @property
    def wake_at(self) -> float:
        """When the next step is due if no message comes."""
        return -math.inf if self.has_work else min(self._poll_at, self._flush_at)

    @property
    def database_error(self) -> str | None:
        return self._tables.error if self._tables else None

    @property
    def is_settled(self) -> bool:
        """Whether every change seen so far is receipted, except for the tables in `problems`."""
        tables = self._tables
        if not (tables and self._status_requests and self._status_requests.answered):
            return False
        for name, lineage in tables.lineages.items():
            capture, error = tables.captures.get(name), lineage.record.error
            if not lineage.stream.answered or not (error or (capture and capture.is_current)):
                return False
            if lineage.record.buffered_rows and not (error and lineage.progress.abandoned):
                return False
        return tables.is_schema_current or any(self.problems)

    def step(self, now: float, inbox: Sequence[Message], room: int) -> list[Message]:
        """Handle `inbox`, do a bounded piece of work, and return the messages to publish.

        Batches are made until they fill `room` bytes. A StateError means that the step was rolled
        back, and the agent may go on.
        """
        self.has_work = False
        try:
            with self.state.transaction():
                if self._tables is None:
                    self._tables = Tables(self._config, self._database, self.state)
                    self._tables.purge_excluded()
                outbox = self._step(self._tables, now, inbox, room)
                for lineage in self._tables.lineages.values():
                    lineage.save()
            return outbox
        except StateError:
            self._tables, self._poll_at, self.has_work = None, -math.inf, False
            self.set_online(self._status_requests is not None)
            raise
        finally:
            self._database.close()

    def _step(
        self, tables: Tables, now: float, inbox: Sequence[Message], room: int
    ) -> list[Message]:
        outbox = [answer for message in inbox for answer in self._receive(tables, message, now)]
        is_flush, is_poll = now >= self._flush_at, now >= min(self._poll_at, self._flush_at)
        if not tables.is_schema_current or (is_poll and not self._once):
            tables.poll_database(now)
        if is_poll:
            self._poll_at = now + (POLL_INTERVAL if tables.is_schema_current else POLL_INTERVAL / 4)
        if is_flush:
            self._flush_at = now + self._config.flush_interval
        outbox += self._verifier.step(tables, now)
        self.has_work |= self._verifier.has_work
        buffered = self._enforce_retention(tables, now)
        scans = _SCANS_PER_STEP
        for lineage in list(tables.lineages.values()):
            before = lineage.record.buffered_bytes
            # A table that the cloud is taking lets its changes wait in the journal instead.
            if buffered <= self._config.local_retention_bytes or not before:
                scans -= self._capture_changes(
                    tables, lineage, now, may_scan=scans > 0 and room > 0
                )
            buffered += lineage.record.buffered_bytes - before
            if is_flush or self._once:
                lineage.flush_to = lineage.progress.queued
            if room > 0 and (batch := lineage.next_batch(now, tables.max_payload)):
                outbox.append(batch)
                room -= len(batch.payload)
                self._move_to_back(tables, lineage)
        self._enforce_retention(tables, now)
        problems_changed = (is_poll or self._once) and self._update_problems(tables)
        return outbox + self._compose_status(tables, now, problems_changed)

    def _receive(self, tables: Tables, message: Message, now: float) -> list[Message]:
        try:
            if message.channel == messages.CONTROL:
                return [downlink.apply_control(message.payload, tables, now)]
            if message.channel == messages.RECEIPT and self._status_requests:
                downlink.apply_receipt(message.payload, tables, self._status_requests, now)
            elif message.channel == messages.VERIFY_REQUEST:
                self._verifier.receive(message.payload, now)
        except ValueError as error:
            log.warning("ignored a message on %s: %s", message.channel, error)
        return []

    def _capture_changes(
        self, tables: Tables, lineage: LocalLineage, now: float, *, may_scan: bool
    ) -> bool:
        """Queue a table's changes. Return whether a piece of a snapshot or comparison was read."""
        if capture := tables.readable_capture(lineage.name, now):
            with tables.isolate_errors(lineage, now):
                self.has_work |= capture.read_journal(now)
                may_scan &= lineage.stream.may_send(now) and lineage.unsent_bytes < BATCH_BYTES
                if may_scan and capture.scan(now, hurry=self._once):
                    self._move_to_back(tables, lineage)
                    return True
        return False

    def _move_to_back(self, tables: Tables, lineage: LocalLineage) -> None:
        # To the back of the line, so that a busy table cannot starve the others.
        tables.lineages[lineage.name] = tables.lineages.pop(lineage.name)
        self.has_work = True

    def _enforce_retention(self, tables: Tables, now: float) -> int:
        """Discard the largest queues that cannot be sent until all fit, and return their size.

        Kept history goes last, since a snapshot cannot bring back rows that have been pruned.
        """
        limit, lineages = self._config.local_retention_bytes, tables.lineages.values()
        while (buffered := sum(lineage.record.buffered_bytes for lineage in lineages)) > limit:
            stuck = [
                each
                for each in lineages
                if each.record.buffered_bytes and not each.stream.may_drain(now)
            ]
            if not stuck:
                break
            largest = max(
                stuck, key=lambda each: (not each.record.keep_history, each.record.buffered_bytes)
            )
            reason = f"its buffer outgrew local_retention_bytes ({limit})"
            log.warning("%r needs a snapshot: %s", largest.name, reason)
            largest.discard_queue(reason)
        return buffered

    def _update_problems(self, tables: Tables) -> bool:
        """Refresh `problems` and `conditions`, log new problems, and return whether any changed."""
        before, conditions_before = self.problems, self.conditions
        self.conditions = tables.conditions + [
            Condition(ROWS_SKIPPED, detail, name)
            for name, lineage in tables.lineages.items()
            if (detail := lineage.skipped_rows())
        ]
        self.problems = {
            name: problem
            for name, lineage in tables.lineages.items()
            if (problem := tables.error or lineage.problem())
        }
        for name, problem in self.problems.items() - before.items():
            if not tables.error:
                log.log(
                    logging.INFO if problem == DROPPED else logging.ERROR, "%r: %s", name, problem
                )
        self.state.set_note("database_error", tables.error)
        return (self.problems, self.conditions) != (before, conditions_before)

    def _compose_status(self, tables: Tables, now: float, problems_changed: bool) -> list[Message]:
        streams = {name: lineage.stream for name, lineage in tables.lineages.items()}
        if self._status_requests is None or not (
            problems_changed or self._status_requests.is_due(streams, now)
        ):
            return []
        request_id = uuid.uuid4().hex
        self._status_requests.record_request(request_id, streams, now)
        entries = [
            {
                "source_table": name,
                "journal_epoch": lineage.progress.epoch,
                "published_commit_seq": lineage.progress.published,
                "buffered_rows": lineage.record.buffered_rows,
                "buffered_bytes": lineage.record.buffered_bytes,
                "capture_error": self.problems.get(name),
            }
            for name, lineage in tables.lineages.items()
        ]
        fields = {"request_kind": "status", "request_id": request_id, "tables": entries}
        conditions = [condition._asdict() for condition in self.conditions]
        return [messages.compose(messages.STATUS, **fields, conditions=conditions)]
