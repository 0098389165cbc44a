"""`tidegate-device run`: gives the agent its network, its clock and its signals.

If the agent exits with an error, it tells the cloud why in one last status, if it can connect.
"""

from __future__ import annotations

import argparse
import logging
import math
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from tidegate.wire.messages import DROPPED
from tidegate.wire.requests import LOG, ROTATE

from .. import __version__
from ..agent import Agent
from ..capture.conditions import Condition, encode_conditions
from ..errors import CANNOT_RUN, DeviceError
from ..link import messages
from ..link.codec import new_codec
from ..link.connection import BrokerConnection
from ..link.messages import Outgoing
from ..link.recent_log import RecentLog, recent_log
from ..link.requests import Requests
from ..queue.state import StateDamaged, StateError, is_locked
from ..settings.config import CONNECTION_SETTINGS, AgentSettings, Broker, Config

log = logging.getLogger(__name__)

# How long a signal may go unnoticed.
_MAX_WAIT_SECONDS = 0.5
_STATE_RETRY_SECONDS = 2.0

_REPORT_SECONDS = 15.0
_USAGE_STATUS = 2


def run(config: Config, broker: Broker, *, once: bool, timeout: float | None) -> None:
    """Sync until SIGTERM or SIGINT.

    With `once`, return when all is receipted, and raise DeviceError if that is not reached.
    """
    stops: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: stops.append(number))
    deadline = time.monotonic() + (timeout or math.inf)
    connection = BrokerConnection(broker, config.max_bytes_per_second)
    with closing(connection), ExitStack() as cleanup:
        recent = cleanup.enter_context(recent_log())
        answers = [LOG, ROTATE] if broker.account or broker.enrolment else [LOG]
        agent = Agent(config, once=once, root=broker.root, answers=answers)
        cleanup.callback(agent.close)
        # Before connecting: a second agent with this client id would disconnect the first.
        try:
            agent.state.open()
        except StateError as error:
            if once or not error.is_disk_full:  # The loop tells the cloud of that, and tries again.
                raise
        cleanup.enter_context(recent.kept_in(Path(f"{config.state}.log")))
        loop = _Loop(agent, connection, recent, config.wire_format, once)
        cleanup.callback(loop.finish)
        while not stops and time.monotonic() < deadline:
            loop.run_step()
            if once and _is_done(agent, connection):
                log.info("everything is receipted")
                return
        if once:
            why = "stopped" if stops else f"gave up after {timeout:g} s"
            detail = connection.error or "`tidegate-device status` shows what is left"
            raise DeviceError(f"{why} before everything was receipted: {detail}", kind=None)
        log.info("stopped")


class _Loop:
    def __init__(
        self,
        agent: Agent,
        connection: BrokerConnection,
        recent: RecentLog,
        wire_format: str,
        once: bool,
    ) -> None:
        self._requests = Requests(connection, recent)
        self._wire_format, self._codec = wire_format, new_codec(wire_format)
        self._agent, self._connection, self._once = agent, connection, once
        self._session: int | None = None
        self._noted_status: str | None = None
        self._state_error: str | None = None
        self._retry_at = -math.inf
        self._had_room = True

    def run_step(self) -> None:
        """Wait for a message or for the agent's next deadline, then run one step."""
        agent, connection = self._agent, self._connection
        connection.is_duplicate = agent.is_duplicate
        opens_at = math.inf if self._had_room else connection.opens_at
        wake_at = max(min(agent.wake_at, opens_at), self._retry_at)
        inbox = connection.poll(min(max(wake_at - time.monotonic(), 0), _MAX_WAIT_SECONDS))
        now = time.monotonic()
        link = connection.link(now)
        inbox = self._requests.answer(inbox, link.max_payload)
        agent.note_traffic(connection.take_traffic())
        has_opened = link.room > 0 and not self._had_room
        has_input = bool(inbox) or connection.session != self._session or has_opened
        if connection.session != self._session:
            self._session = connection.session
            self._codec = new_codec(self._wire_format, link.max_payload)
            agent.set_online(connection.session is not None)
        if now < self._retry_at or not (has_input or now >= wake_at):
            return  # An unacknowledged control comes again, and a status makes up the rest.
        self._had_room = link.room > 0
        try:
            outbox = agent.step(now, self._codec.decode(inbox), link)
            connection.limit_rate(agent.config.max_bytes_per_second)
            with agent.recovering():
                self._publish(outbox)
                self._note_connection()
        except StateError as error:
            if isinstance(error, StateDamaged):  # It is logged and set aside.
                self._session = None  # A new codec, as this one may have failed midway.
            elif self._once:
                raise
            elif str(error) != self._state_error:
                log.error("%s", error)
            self._publish(agent.report_failure(error, now))
            self._state_error, self._retry_at = str(error), now + _STATE_RETRY_SECONDS
        else:
            self._state_error = None

    def finish(self) -> None:
        self._agent.note_traffic(self._connection.take_traffic())
        with suppress(StateError):
            self._agent.save_meter()

    def _publish(self, outbox: Sequence[Outgoing]) -> None:
        wire = self._codec.encode(outbox)
        self._agent.note_published(wire)
        for message in wire:
            self._connection.publish(message)

    def _note_connection(self) -> None:
        status = "connected" if self._connection.session else self._connection.error or "connecting"
        if self._agent.is_duplicate:
            status = "paused, since another agent runs under this name (duplicate_identity)"
        if status != self._noted_status:
            self._agent.state.set_note("connection", status)
            self._noted_status = status


def _is_done(agent: Agent, connection: BrokerConnection) -> bool:
    if agent.database_error:
        raise agent.database_error
    if connection.is_refused:
        raise DeviceError(str(connection.error), kind=None)
    if not agent.is_settled:
        return False
    faults = [f"{name!r}: {text}" for name, text in agent.problems.items() if text != DROPPED]
    faults += [
        "only urgent tables are sent: monthly_bytes is used up for now"
    ] * agent.is_budget_spent
    faults += [f"a release is not applied: {text}" for text in agent.receive_problems]
    if faults:
        raise DeviceError("all that can be sent is receipted, but " + "; ".join(faults), kind=None)
    return True


@contextmanager
def reporting_failure(arguments: Sequence[str]) -> Iterator[None]:
    """Report what ends the block, and raise it again. `arguments` are the flags of `run`."""
    try:
        yield
    except DeviceError as error:
        if error.kind:
            _report_failure(arguments, Condition(error.kind, error.public))
        raise
    except SystemExit as error:
        if error.code == _USAGE_STATUS:
            _report_failure(
                arguments, Condition(CANNOT_RUN, "its command line has a wrong flag or value")
            )
        raise
    except Exception as error:  # Its text may quote a row.
        _report_failure(arguments, Condition(CANNOT_RUN, f"it crashed with {type(error).__name__}"))
        raise


def _report_failure(arguments: Sequence[str], condition: Condition) -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("config", *CONNECTION_SETTINGS):
        parser.add_argument("--" + name.replace("_", "-"), nargs="?")
    flags = {n: v for n, v in vars(parser.parse_known_args(arguments)[0]).items() if v is not None}
    file = flags.pop("config", None)
    with suppress(DeviceError, OSError):
        settings = AgentSettings.for_connection(Path(file) if file else None, flags)
        state, broker = settings.optional_path("state"), settings.broker()
        # A running agent would lose its connection to this one, and wrong settings must not enrol.
        if not (state and is_locked(state)) and not broker.enrolment:
            _send_last_status(broker, condition)


def _send_last_status(broker: Broker, condition: Condition) -> None:
    # With no instance id, so that a failed start cannot pass for a clone of a running agent.
    status = messages.compose(
        messages.STATUS,
        request_kind="status",
        agent_version=__version__,
        partial=True,
        conditions=encode_conditions([condition]),
    )
    deadline = time.monotonic() + _REPORT_SECONDS
    with closing(BrokerConnection(broker)) as connection:
        while not connection.session:  # A broker that answers may want another version of MQTT.
            is_away = (connection.error or "").startswith("cannot connect")
            if is_away or connection.is_refused or time.monotonic() > deadline:
                return
            connection.poll(0.1)
        room = connection.room
        connection.publish(status)
        while connection.room < room and time.monotonic() < deadline:
            connection.poll(0.1)
