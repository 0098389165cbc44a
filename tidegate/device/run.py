"""`tidegate-device run`: gives the agent its network, its clock and its signals."""

from __future__ import annotations

import logging
import math
import signal
import time
from contextlib import closing

from .agent import Agent
from .config import Broker, Config
from .errors import DeviceError
from .lineage import DROPPED
from .protocol.link import Link
from .state import StateError

log = logging.getLogger(__name__)

# How long a signal may go unnoticed.
_LONGEST_WAIT = 0.5
_STATE_RETRY_SECONDS = 2.0


def run(config: Config, broker: Broker, *, once: bool, timeout: float | None) -> None:
    """Sync until SIGTERM or SIGINT. With `once`, until all is receipted, or raise DeviceError."""
    stops: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: stops.append(number))
    deadline = time.monotonic() + (timeout or math.inf)
    with closing(Link(broker)) as link, closing(Agent(config, once=once)) as agent:
        loop = _Loop(agent, link, once)
        while not stops and time.monotonic() < deadline:
            loop.turn()
            if once and _is_done(agent, link):
                log.info("everything is receipted")
                return
        if once:
            why = "stopped" if stops else f"gave up after {timeout:g} s"
            detail = link.error or "`tidegate-device status` shows what is left"
            raise DeviceError(f"{why} before everything was receipted: {detail}")
        log.info("stopped")


class _Loop:
    def __init__(self, agent: Agent, link: Link, once: bool) -> None:
        self._agent, self._link, self._once = agent, link, once
        self._session: int | None = None
        self._connection: str | None = None
        self._state_error: str | None = None
        self._retry_at = -math.inf

    def turn(self) -> None:
        agent, link = self._agent, self._link
        room = link.room
        wake_at = max(agent.wake_at, self._retry_at)
        inbox = link.poll(min(max(wake_at - time.monotonic(), 0), _LONGEST_WAIT))
        now = time.monotonic()
        is_news = bool(inbox) or link.session != self._session or room <= 0 < link.room
        if link.session != self._session:
            self._session = link.session
            agent.set_online(link.session is not None)
        if now < self._retry_at or not (is_news or now >= wake_at):
            return  # An unacknowledged control comes again, and a status makes up the rest.
        try:
            for message in agent.step(now, inbox, link.room):
                link.publish(message)
            self._note_connection()
        except StateError as error:
            if self._once:
                raise
            if str(error) != self._state_error:
                log.error("%s", error)
            self._state_error, self._retry_at = str(error), now + _STATE_RETRY_SECONDS
        else:
            self._state_error = None

    def _note_connection(self) -> None:
        connection = "connected" if self._link.session else self._link.error or "connecting"
        if connection != self._connection:
            self._agent.state.set_note("connection", connection)
            self._connection = connection


def _is_done(agent: Agent, link: Link) -> bool:
    if link.is_refused or agent.database_error:
        raise DeviceError(agent.database_error or link.error)
    if not agent.is_settled:
        return False
    faults = [f"{name!r}: {text}" for name, text in agent.problems.items() if text != DROPPED]
    if faults:
        raise DeviceError("all that can be sent is receipted, but " + "; ".join(faults))
    return True
