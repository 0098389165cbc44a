"""The broker's checks. tests/connector/test_foreign_broker.py has them on a poor broker."""

import time
from types import SimpleNamespace

import pytest

from tidegate.doctor import rabbitmq
from tidegate.doctor.rabbitmq import (
    check_node,
    check_queues,
    check_rabbitmq,
    check_version,
)
from tidegate.settings import Settings

QUEUE = {
    "name": "mqtt-subscription-tidegate-0qos1",
    "type": "quorum",
    "exclusive": False,
    "arguments": {},
    "policy": "tidegate-quorum-plant",
    "effective_policy_definition": {"overflow": "reject-publish", "delivery-limit": -1},
}
NODE = {"name": "n", "running": True, "fd_total": 65536, "fd_used": 50}


def test_the_local_broker_has_no_problem_but_a_clock_that_differs(servers, monkeypatch):
    slow = SimpleNamespace(time=lambda: time.time() - 7200, monotonic=time.monotonic)
    monkeypatch.setattr(rabbitmq, "time", slow)
    variables = servers.server_environment().items()
    fields = {name.removeprefix("TIDEGATE_").lower(): value for name, value in variables}

    # Another test's orphaned queue and this machine's limit on files are no errors.
    found = [f.problem for f in check_rabbitmq(Settings(**fields))]

    (problem,) = [p for p in found if "no source's policy" not in p and "may open" not in p]
    assert "ahead of this machine's" in problem


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        ({}, []),
        ({"type": "stream"}, ["'stream'"]),
        ({"policy": "theirs"}, ["'theirs'"]),
        ({"policy": None}, ["No policy"]),
        ({"policy": "tidegate-orphans"}, ["no source's policy"]),
        (
            {"effective_policy_definition": {"overflow": "reject-publish-dlx", "expires": 5}},
            ["`overflow: reject-publish-dlx`", "`expires: 5`", "`delivery-limit: 20`"],
        ),
    ],
)
def test_queues_that_lose_messages_are_reported_once_for_each_cause(changed, named):
    findings = list(check_queues([QUEUE | changed] * 3))

    for finding, text in zip(findings, named, strict=True):
        assert text in finding.problem and finding.problem.endswith(": 3.") and finding.loses_data


@pytest.mark.parametrize(
    ("findings", "named"),
    [
        (check_node(NODE), []),
        (check_node({"name": "n", "running": True}), []),
        (check_node(NODE | {"running": False}), ["is down"]),
        (check_node(NODE | {"fd_total": 1024}), ["1024 files"]),
        (check_node(NODE | {"fd_used": 60_000}), ["60000 open"]),
        (check_node(NODE | {"disk_free_alarm": True}), ["disk space"]),
        (check_node(NODE | {"enabled_plugins": ["rabbitmq_management"]}), ["no MQTT plugin"]),
        (check_version({"rabbitmq_version": "4.1.4"}), []),
        (check_version({"rabbitmq_version": "4.2.0"}), []),
        (check_version({"rabbitmq_version": "4.1.3"}), ["4.1.3 is too old"]),
        (check_version({"rabbitmq_version": "3.13.7"}), ["3.13.7 is too old"]),
    ],
)
def test_a_node_is_held_to_what_tidegate_assumes(findings, named):
    for finding, text in zip(findings, named, strict=True):
        assert text in finding.problem
