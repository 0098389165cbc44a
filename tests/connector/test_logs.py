"""A connector that hands its sources over logs no failure."""

import logging

import pytest

from tidegate.logs import is_worth_logging

FATAL = "FATAL: ProduceRequest for edge.ingress.v1 [0] with 1 message(s) failed: {}"


@pytest.mark.parametrize(
    ("cause", "logged"), [("Local: Purged in flight", False), ("Broker: Invalid message", True)]
)
def test_only_a_failure_that_the_connector_did_not_cause_is_logged(cause, logged):
    assert is_worth_logging(logging.makeLogRecord({"msg": FATAL.format(cause)})) is logged
