"""The agent without its network and clock: messages and the time go in, messages come out.

One step is one transaction of the state file:

    link/downlink.py    applies controls and receipts to each table's stream (queue/stream.py)
    receive/receiver.py stores what has come of a release, and writes one that is whole
    receive/settings.py lays the cloud's settings over the device's own
    capture/tables.py   discovers the schema and installs triggers (sqlite/journal.py)
    link/verify.py      answers the cloud's verify requests
    capture/cuts.py     reads the journal, which names the changed rows of all tables
    capture/capture.py  reads those rows (sqlite/rows.py) and queues them (queue/lineage.py)
    link/cutter.py      cuts the queues between the application's transactions
    link/scans.py       reads snapshots and comparisons, as fast as they can be sent
    link/scheduler.py   chooses which tables send next, and makes their batches
    link/reporting.py   composes a status, if one is due

Messages are returned only after the commit, so a kill at any moment loses nothing. A batch is still
its queued rows here: link/codec.py writes it in a wire format on its way out.
"""

from __future__ import annotations

import logging
import math
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from .capture.conditions import Condition
from .capture.remembered import purge_excluded
from .capture.tables import Tables
from .errors import STATE_UNWRITABLE, DeviceError
from .link import downlink, messages
from .link.cutter import Cutter
from .link.left_out import is_kept_back, resend_if_wanted
from .link.messages import Message, Outgoing
from .link.meter import Meter
from .link.pacing import Link
from .link.proof import Proof
from .link.reporting import Reporter
from .link.scans import Scans
from .link.scheduler import Scheduler
from .link.status_requests import StatusRequests
from .link.verify import Verifier
from .queue.lineage import LocalLineage
from .queue.state import State, StateError
from .receive.receiver import Receiver
from .receive.settings import NOTE, CloudSettings
from .settings.config import Config
from .sqlite.database import Database

log = logging.getLogger(__name__)

POLL_INTERVAL = 1.0
_TABLES_PER_INTERVAL = 100
# On a nearly full disk only some writes fail, so the fault ends after this long without a failure.
_RECOVERY_SECONDS = 5.0
# The meter is saved only after this many more bytes, to spare flash storage.
_UNSAVED_BYTES = 2000


def _poll_interval(tables: Tables) -> float:
    """Each poll parses the whole schema, so many tables are polled less often, and at each flush.

    A `keep_history` or `every_change` table gets every poll, to see its rows before they go.
    """
    if not tables.is_schema_current:
        return POLL_INTERVAL / 4
    records = (lineage.record for lineage in tables.lineages.values())
    if any(record.keep_history or record.every_change for record in records):
        return POLL_INTERVAL
    return POLL_INTERVAL * max(1, len(tables.lineages) / _TABLES_PER_INTERVAL)


class Agent:
    """Captures one database's changes, and decides what to send, one `step` at a time."""

    def __init__(
        self,
        config: Config,
        *,
        once: bool = False,
        root: str | None = None,
        answers: Sequence[str] = (),
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        """With `once`, it sends the changes made so far and does not poll for more.

        `root` is the device's name, as SOURCE/DEVICE. `answers` are the kinds of request that the
        caller answers, which each status lists.
        """
        self.state = State(config.state)
        # Whether the next step has work to do even if no message comes.
        self.has_work = False
        self._reporter = Reporter(config.status_interval)
        self._reporter.answers = answers
        self._root, self._has_adopted_root = root, root is None
        self._failed_at = self._fault_reported_at = -math.inf
        # The settings in force: the device's own, and the cloud's once the state file is read.
        self.config, self._once = config, once
        self._database = Database(config.db)
        self._settings: CloudSettings | None = None
        self._stored_settings: object = None
        # There is none until there is something to receive.
        self._receiver: Receiver | None = None
        self._tables: Tables | None = None
        self._status_requests: StatusRequests | None = None
        self._was_duplicate = self._are_settings_news = False
        self._verifier = Verifier()
        self._scheduler, self._proof = Scheduler(config), Proof(config.status_interval)
        self._meter, self._wall_clock = Meter(), wall_clock
        self._metered_at: float | None = None
        self._saved_bytes = 0
        self._link = Link(0)
        # How long the lost connection had lasted, until the next step has handled its loss.
        self._lost_after: float | None = None
        self._poll_at = -math.inf
        self._stepped_at: float | None = None

    def close(self) -> None:
        self._verifier.close()
        if self._receiver:
            self._receiver.close()
        self.state.close()

    def set_online(self, online: bool) -> None:
        """Start or stop sending. Call it at each new connection to the broker, and at its loss."""
        if self._status_requests:
            self._was_duplicate = self._status_requests.is_duplicate
        requests = StatusRequests(self.config.status_interval, is_duplicate=self._was_duplicate)
        self._status_requests = requests if online else None
        self._lost_after = self._link.age
        if self._receiver:
            self._receiver.set_online(online)

    def note_published(self, wire: Sequence[Message]) -> None:
        """Count the last step's batches by their encoded size."""
        for table, size in self._scheduler.note_published(wire).items():
            self._meter.count_for(table, size)

    def note_traffic(self, size: int) -> None:
        """Count bytes that have crossed the link, either way."""
        self._meter.count(size)

    def save_meter(self) -> None:
        if self._metered_at is not None:
            self.state.set_note("meter", vars(self._meter))
            self._saved_bytes = self._meter.bytes

    @property
    def wake_at(self) -> float:
        """When the next step is due if no message comes."""
        receive_at = self._receiver.wake_at if self._receiver else math.inf
        due_at = min(self._poll_at, self._scheduler.flush_at, receive_at)
        return -math.inf if self.has_work else due_at

    @property
    def is_budget_spent(self) -> bool:
        return self._meter.is_spent

    @property
    def is_duplicate(self) -> bool:
        """Whether the cloud last said that another agent runs under this name."""
        return self._status_requests.is_duplicate if self._status_requests else self._was_duplicate

    @property
    def problems(self) -> dict[str, str]:
        """What keeps each table's mirror from being equal, by the table's name."""
        return self._reporter.problems

    @property
    def receive_problems(self) -> list[str]:
        """What keeps a release from being written."""
        return self._receiver.problems if self._receiver else []

    @property
    def database_error(self) -> DeviceError | None:
        tables = self._tables
        return (
            DeviceError(tables.error, kind=tables.error_kind) if tables and tables.error else None
        )

    @property
    def is_settled(self) -> bool:
        """Whether every change seen so far is receipted, except for the tables in `problems`.

        With `once`, the cloud has also been told that the tables are complete.
        """
        tables, requests = self._tables, self._status_requests
        if not (tables and requests and self._is_drained):
            return False
        if self._receiver and not self._receiver.is_settled:
            return False
        is_told = self._proof.is_reported(tables.lineages) and not requests.awaits_answer
        return not self._once or (is_told and not self.has_work)

    @property
    def _is_drained(self) -> bool:
        tables = self._tables
        if not (tables and self._status_requests and self._status_requests.answered):
            return False
        if self._status_requests.awaits_answer and any(
            lineage.record.gap for lineage in tables.lineages.values()
        ):
            return False
        for name, lineage in tables.lineages.items():
            capture, error = tables.captures.get(name), lineage.record.error
            if self._is_held(lineage):
                continue
            if not lineage.stream.answered or not (error or (capture and capture.is_current)):
                return False
            if lineage.record.buffered_rows and not (error and lineage.progress.abandoned):
                return False
        return not tables.last_changes and (tables.is_schema_current or any(self.problems))

    def step(self, now: float, inbox: Sequence[Message], link: Link) -> Sequence[Outgoing]:
        """Handle `inbox`, do a bounded piece of work, and return the messages to publish.

        Batches are made until they fill the link. A StateError means that the step was rolled back,
        and the agent may go on.
        """
        self.has_work = False
        with self.recovering(), closing(self._database), self.state.transaction():
            if self._settings is None:
                self._settings = CloudSettings(self.config, self.state.recall(NOTE))
                self._configure(self._settings)
            if self._tables is None:
                self._tables = Tables(self.config, self._database, self.state)
                purge_excluded(self.config.rules, self._database, self.state, self._tables.lineages)
                for lineage in self._tables.lineages.values():
                    resend_if_wanted(self.config, lineage)
                self._stepped_at = None
            passed = None if self._stepped_at is None else now - self._stepped_at
            self._tables.timeline.pass_time(passed, self._wall_clock())
            self._stepped_at = now
            outbox = self._step(self._tables, now, inbox, link)
            if abs(self._meter.bytes - self._saved_bytes) >= _UNSAVED_BYTES:
                self.save_meter()
            self._tables.save(now)
            trace = self._database.paths.trace
            self.state.remember("second_path", trace and list(trace))
        return outbox

    def _receive_releases(self, inbox: Sequence[Message], now: float) -> list[Message]:
        answers = [message.payload for message in inbox if message.channel == messages.RELEASE]
        settings = self._settings
        assert settings
        if self._receiver is None:
            if not (answers or settings.editions or self.config.receive_tables):
                return []
            self._receiver = Receiver(settings, self._database)
            self._receiver.set_online(self._status_requests is not None)
        budget = 0 if self._meter.is_spent else self._meter.room(self.config.monthly_bytes)
        report = self._receiver.step(now, answers, budget)
        self._reporter.report_id = self._receiver.report_id
        self.state.set_note("receive_faults", self._receiver.faults)
        if settings.stored != self._stored_settings:
            self.state.remember(NOTE, settings.stored)
            self._stored_settings = settings.stored
        if settings.config != self.config:
            self._configure(settings)
        return report

    def _configure(self, settings: CloudSettings) -> None:
        """Put other settings in force, with no restart."""
        config, is_running = settings.config, self._tables is not None
        self.config, self._scheduler = config, Scheduler(config)
        self._reporter.status_interval = self._proof.interval = config.status_interval
        self._are_settings_news = is_running and settings.in_force != self._reporter.settings
        self._reporter.settings = settings.in_force
        if self._status_requests:
            self._status_requests.interval = config.status_interval
        if self._tables:
            self._tables.follow(config)
            for lineage in self._tables.lineages.values():
                resend_if_wanted(config, lineage)

    @contextmanager
    def recovering(self) -> Iterator[None]:
        """If the state file fails in the block, drop the cached state and raise StateError."""
        try:
            try:
                yield
            except (ValueError, TypeError, LookupError):
                self.state.verify()  # Damage inside a value shows only where the value is used.
                raise
        except StateError as error:
            self._tables, self._poll_at, self.has_work = None, -math.inf, False
            self._has_adopted_root, self._stored_settings = self._root is None, None
            self.set_online(self._status_requests is not None)
            self.state.recover(error)
            raise

    def report_failure(self, error: StateError, now: float) -> list[Message]:
        """Note that the state file has failed, and return a status that says so, if one is due."""
        fault = Condition(error.kind or STATE_UNWRITABLE, error.public)
        if self._reporter.state_fault is None:
            self._fault_reported_at = -math.inf
        self._reporter.state_fault, self._failed_at = fault, now
        interval = self.config.status_interval / 4
        if self._status_requests is None or now - self._fault_reported_at < interval:
            return []
        self._fault_reported_at = now
        return [self._reporter.compose_status(uuid.uuid4().hex, now)]

    def _step(
        self, tables: Tables, now: float, inbox: Sequence[Message], link: Link
    ) -> Sequence[Outgoing]:
        has_recovered = self._probe_state(now)
        link = self._follow_link(tables, link, now)
        if self._status_requests and not self._has_adopted_root:
            self._adopt_root(tables)
        answers = [answer for message in inbox for answer in self._receive(tables, message, now)]
        report = self._receive_releases(inbox, now)
        is_poll = self._poll(tables, now)
        verify_answers = self._verifier.step(tables, now)
        self.has_work |= self._verifier.has_work
        cutter = Cutter(tables.lineages, self._scheduler.schedule_of)
        self._read_cut(tables, cutter, now)
        scans = Scans(tables, self._scheduler, link, now, hurry=self._once)
        self.has_work |= scans.take_turns(self._is_held)
        sendable = self._sendable(tables, now)
        senders = () if self._receiver and self._receiver.holds_rows else sendable
        batches = self._scheduler.take_batches(senders, cutter, now, link, tables.max_payload)
        self.has_work |= bool(batches)
        for lineage in sendable if batches else ():
            lineage.shares.note_through(None)
        problems_changed = (is_poll or self._once) and self._update_problems(tables, now)
        status = self._compose_status(
            tables,
            now,
            has_news=problems_changed or has_recovered or self._are_settings_news,
            hurry=self._once or bool(verify_answers),
        )
        # The status goes first, so that the cloud knows of a gap before it calls the table equal.
        return [*answers, *batches, *report, *status, *verify_answers]

    def _poll(self, tables: Tables, now: float) -> bool:
        """Look at the database if that is due. Returns whether the time for it had come."""
        is_poll = now >= min(self._poll_at, self._scheduler.flush_at)
        force = self._proof.is_urgent
        if (requests := self._status_requests) and not self._once:  # A status proves only a read.
            force |= requests.is_periodic_due(now) or now - tables.polled_at > requests.interval
        if force or not tables.is_schema_current or (is_poll and not self._once):
            tables.poll_database(now, self._proof.cloud_time(now), force=force)
        if is_poll:
            tables.wake_due(now)
            self._poll_at = now + _poll_interval(tables)
        return is_poll

    def _receive(self, tables: Tables, message: Message, now: float) -> list[Message]:
        try:
            if message.channel == messages.CONTROL:
                return [downlink.apply_control(message.payload, tables, now)]
            if message.channel == messages.RECEIPT and self._status_requests:
                receipt = messages.parse_receipt(message.payload)
                downlink.apply_receipt(receipt, tables, self._status_requests, now)
                if receipt.time:
                    self._proof.note_time(receipt.time, now, is_wanted=receipt.wants_status)
            elif message.channel == messages.VERIFY_REQUEST:
                self._verifier.receive(message.payload, now)
        except ValueError as error:
            log.warning("ignored a message on %s: %s", message.channel, error)
        return []

    def _follow_link(self, tables: Tables, link: Link, now: float) -> Link:
        """Handle a lost connection and update the meter. Returns the link, within the budget."""
        if self._lost_after is not None or link.max_payload != self._link.max_payload:
            tables.wake_all()
        if self._lost_after is not None:
            for lineage in tables.lineages.values():
                lineage.note_connection_lost(self._lost_after)
        self._link, self._lost_after, budget = link, None, self.config.monthly_bytes
        if self._metered_at is None:
            with self.state.decoding():
                counted, self._meter = self._meter.bytes, Meter(**self.state.note("meter", {}))
            self._meter.restart(self._wall_clock(), budget)
            self._meter.count(counted)
        seconds, self._metered_at = now - (self._metered_at or now), now
        self._meter.advance(seconds, self._wall_clock(), budget)
        left = max(self._meter.room(budget), _UNSAVED_BYTES)
        return link._replace(batch_bytes=int(min(link.batch_bytes, left)))

    def _is_held(self, lineage: LocalLineage) -> bool:
        is_over_budget = self._meter.is_spent and not self._scheduler.is_urgent(lineage.name)
        return is_over_budget or is_kept_back(self.config, lineage)

    def _is_sendable(self, lineage: LocalLineage, now: float) -> bool:
        return lineage.stream.may_drain(now) and not self._is_held(lineage)

    def _sendable(self, tables: Tables, now: float) -> dict[LocalLineage, None]:
        return dict.fromkeys(each for each in tables.awake if self._is_sendable(each, now))

    def _read_cut(self, tables: Tables, cutter: Cutter, now: float) -> None:
        self.has_work |= tables.read_cut(now)
        self._scheduler.flush(tables.awake, now)
        for lineage in tables.awake if self._once or self._proof.is_urgent else ():
            lineage.flush_to = lineage.progress.queued
        self._proof.is_urgent = False
        if (unread := tables.unread_tables()) is not None:
            cutter.cut(unread, self._sendable(tables, now), tables.queued_through())

    def _update_problems(self, tables: Tables, now: float) -> bool:
        """Refresh what the status reports as wrong, and return whether any of it changed."""
        self.state.set_note("database_error", tables.error)
        spent = self.config.monthly_bytes if self._meter.is_spent else None
        has_changed = self._reporter.update_problems(tables, spent, now)
        if has_changed:
            self.save_meter()
        return self._reporter.snapshots.update(tables.awake, now) or has_changed

    def _compose_status(
        self, tables: Tables, now: float, *, has_news: bool, hurry: bool
    ) -> list[Message]:
        """Return a status if one is due. With `hurry`, a new gap is reported without delay."""
        if (requests := self._status_requests) is None:
            return []
        streams = {name: lineage.stream for name, lineage in tables.lineages.items()}
        has_news |= self._reporter.has_gap_to_report(tables.lineages, now, hurry=hurry)
        if self._once:
            has_news |= self._is_drained and not self._proof.is_reported(tables.lineages)
        else:
            is_sendable = partial(self._is_sendable, now=now)
            has_news |= self._proof.has_news(tables.lineages, is_sendable, now)
        if not (has_news or requests.is_due(streams, now, self._link.latency)):
            return []
        request_id, self._are_settings_news = uuid.uuid4().hex, False
        requests.record_request(request_id, streams, now)
        self._reporter.note_tables(tables, self._proof.report(tables.lineages, now))
        return [self._reporter.compose_status(request_id, now)]

    def _probe_state(self, now: float) -> bool:
        """After a failure, write to the state file. Return whether the fault has just ended."""
        if self._reporter.state_fault is None:
            return False
        self.state.set_note("probe", uuid.uuid4().hex)  # Only a write shows that it works again.
        if now - self._failed_at < _RECOVERY_SECONDS:
            return False
        self._reporter.state_fault = None
        return True

    def _adopt_root(self, tables: Tables) -> None:
        """Start every table afresh if the state file was made under another device's name."""
        earlier, self._has_adopted_root = self.state.note("root"), True
        self.state.set_note("root", self._root)
        tables.may_be_copied = earlier is None and any(
            lineage.progress.receipted for lineage in tables.lineages.values()
        )
        if earlier not in (None, self._root):
            log.warning(
                "the state file was last used as %s: every table is sent afresh as %s",
                earlier,
                self._root,
            )
            tables.wake_all()
            for lineage in tables.lineages.values():
                lineage.forget_cloud("the device has a new name")
