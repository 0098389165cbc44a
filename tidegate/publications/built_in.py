"""Keeps the built-in publications in step with a source's policy and reviews.

A source has one only from when it first has something to say, so until then it costs nothing.
"""

from tidegate.db.connections import Connection
from tidegate.publications import store
from tidegate.publications.publisher import ask_to_read
from tidegate.publications.rollout import rolling_out
from tidegate.publications.rules import DEFAULT_HALT_PERCENT, Definition
from tidegate.sources.agent_policy import AgentPolicy, has_exclusions
from tidegate.wire.settings import LEFT_OUT, SETTINGS


def publish_settings(connection: Connection, source_id: int, policy: AgentPolicy | None) -> None:
    """Release the settings that the caller's transaction has just stored. Raises `Invalid`."""
    policy = policy or AgentPolicy()
    definition = Definition(
        [], policy.release or "auto", policy.halt_percent or DEFAULT_HALT_PERCENT
    )
    _release(connection, source_id, SETTINGS, definition)
    if has_exclusions(policy) or LEFT_OUT in store.names_of(connection, source_id):
        publish_left_out(connection, source_id, at_once=True)


def publish_left_out(connection: Connection, source_id: int, *, at_once: bool = False) -> None:
    """Have the publisher tell devices what the policy excludes and the reviews leave out.

    `at_once` tells them with the caller's commit, ahead of whatever else that sends them.
    """
    if at_once:
        _release(connection, source_id, LEFT_OUT, Definition([]))
    else:
        store.ensure(connection, source_id, LEFT_OUT, Definition([]))
        ask_to_read(connection, store.get(connection, source_id, LEFT_OUT))


def _release(connection: Connection, source_id: int, name: str, definition: Definition) -> None:
    ((patience,),) = connection.execute("SHOW lock_timeout")
    store.ensure(connection, source_id, name, definition)
    with rolling_out(connection, source_id, name) as rollout:
        rollout.publication.definition = definition
        if rollout.read() or rollout.publication.waiting != "rollback":
            rollout.release_or_wait()
    connection.execute("SELECT set_config('lock_timeout', %s, true)", [patience])
