"""Tells the cloud why the agent exits, in one last status, if its settings still reach a broker."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from .. import __version__
from ..capture.conditions import Condition, to_wire
from ..errors import CANNOT_RUN, DeviceError
from ..link import messages
from ..link.connection import BrokerConnection
from ..queue.state import is_locked
from ..settings.config import CONNECTION_SETTINGS, AgentSettings, Broker

_REPORT_SECONDS = 15.0
_USAGE_STATUS = 2


@contextmanager
def reporting_failure(arguments: Sequence[str]) -> Iterator[None]:
    """Report what ends the block, and raise it again. `arguments` are the flags of `run`."""
    try:
        yield
    except DeviceError as error:
        if error.kind:
            _report(arguments, Condition(error.kind, error.public))
        raise
    except SystemExit as error:
        if error.code == _USAGE_STATUS:
            _report(arguments, Condition(CANNOT_RUN, "its command line has a wrong flag or value"))
        raise
    except Exception as error:  # Its text may quote a row.
        _report(arguments, Condition(CANNOT_RUN, f"it crashed with {type(error).__name__}"))
        raise


def _report(arguments: Sequence[str], condition: Condition) -> None:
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
            _send(broker, condition)


def _send(broker: Broker, condition: Condition) -> None:
    # With no instance id, so that a failed start cannot pass for a clone of a running agent.
    status = messages.compose(
        messages.STATUS,
        request_kind="status",
        agent_version=__version__,
        partial=True,
        conditions=to_wire([condition]),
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
