"""Runs the checks of all three servers."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

from tidegate.doctor.finding import Finding, Server, Severity
from tidegate.doctor.kafka import check_kafka
from tidegate.doctor.outbox import check_outbox
from tidegate.doctor.postgres import check_postgres, checked_dsn
from tidegate.doctor.rabbitmq import check_rabbitmq
from tidegate.errors import Unavailable
from tidegate.settings import Settings

_CHECKS: dict[Server, tuple[Callable[[Settings], Iterable[Finding]], str]] = {
    Server.POSTGRES: (check_postgres, "TIDEGATE_POSTGRES_DSN"),
    Server.KAFKA: (
        lambda given: chain(check_kafka(given), check_outbox(given)),
        "TIDEGATE_KAFKA_*",
    ),
    Server.RABBITMQ: (check_rabbitmq, "TIDEGATE_MQTT_* and TIDEGATE_BROKER_ADMIN_URL"),
}


@dataclass(frozen=True)
class Report:
    """What the checks found on one server, with the worst first."""

    server: Server
    reachable: bool
    """False if the server did not answer every check."""
    findings: list[Finding]


def check_servers(settings: Settings) -> list[Report]:
    """Check the three servers at once, so that one that is down does not hold up the others."""
    checked_dsn(settings)
    with ThreadPoolExecutor(len(_CHECKS)) as threads:
        return list(threads.map(lambda server: _check_server(server, settings), _CHECKS))


def _check_server(server: Server, settings: Settings) -> Report:
    check, variables = _CHECKS[server]
    findings: list[Finding] = []
    reachable = True
    try:
        for finding in check(settings):  # One at a time, to keep those from before a failure.
            findings.append(finding)
    except Unavailable as error:
        reachable = False
        problem = f"The checks could not finish: {error}"
        fix = f"See that the server runs, and check {variables}."
        findings.append(Finding(server, Severity.ERROR, problem, fix))
    findings.sort(key=lambda each: (each.severity is not Severity.ERROR, not each.loses_data))
    return Report(server, reachable, findings)
