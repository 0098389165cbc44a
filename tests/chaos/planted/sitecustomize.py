"""Bugs that the checker has to find. The rig's roles load this file as Python starts.

A role gets the bugs that the file `PLANT_FILE` names at that moment, if there is one.
"""

import logging
import os
import sys
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from types import SimpleNamespace


def early_offsets():
    """The worker commits a record's offset when it has fetched it, before Postgres has it."""
    from tidegate.agents.runtime.inbox import Inbox

    _replace(Inbox, "durable_offsets", lambda inbox: dict(inbox._ends))


def early_acks():
    """The connector acknowledges a message to the broker before Kafka has it."""
    from tidegate.connectors.forwarder import Forwarder

    deliver = Forwarder._on_delivery

    def acknowledge_at_once(forwarder, topic, payload, packet_id):
        if packet_id:
            forwarder._link.ack(packet_id)
        deliver(forwarder, topic, payload, None)

    _replace(Forwarder, "_on_delivery", acknowledge_at_once)


def no_history():
    """The worker lets a new generation overwrite and remove rows without keeping them."""
    from tidegate.ingest import record
    from tidegate.mirror.history.record import RecordTable

    _replace(record, "record_displaced", lambda *_: None)
    for method in ("keep", "end_swept"):
        _replace(RecordTable, method, lambda *_: None)


def no_checkpoints():
    """The worker starts from Kafka's committed offsets, even if Postgres has gone back."""
    from tidegate.ingest.store.checkpoints import Checkpoints

    _replace(Checkpoints, "start_offset", lambda checkpoints, partition, committed: committed)


def no_record():
    """The roles do not revoke or erase again what a restore or a failover took back."""
    from tidegate.revocations import reapply

    _replace(reapply, "apply_again", lambda *_: None)


def torn_cuts():
    """The worker writes each batch as it comes, whatever it needs."""
    from tidegate.ingest import admission

    _replace(admission, "needs_of", lambda *_: [])


def early_proofs():
    """The worker calls a table complete through the moment at which a status came."""
    from tidegate.holds.rules import receipts

    def believe(_, lineages, now):
        for lineage in lineages.values():
            lineage.complete_through, lineage.in_first_sync = now, False

    _replace(receipts, "accept_proofs", believe)


def lost_deletes():
    """The worker leaves the deleted rows out of the difference between two releases."""
    from tidegate.publications.chunks import _Packer

    add = _Packer.add

    def add_no_key(packer, table, action, rows):
        add(packer, table, action, rows if action == "put" else "")

    _replace(_Packer, "add", add_no_key)


def shared_fate():
    """The worker ingests nothing while any topic refuses writes."""
    from tidegate.agents.ingest import IngestLane
    from tidegate.outbox.store import lanes

    step = IngestLane.step

    async def wait_for_the_relay(lane):
        return 0.2 if any(each.error for each in await lane.call(lanes)) else await step(lane)

    _replace(IngestLane, "step", wait_for_the_relay)


def crash():
    """The worker raises an error that nothing handles, at its 20th fetch of records."""
    from tidegate.agents.runtime.driver import Fetch

    create, fetches = Fetch.__init__, count(1)

    def fail_once(fetch, *arguments):
        create(fetch, *arguments)
        if next(fetches) == 20:
            raise KeyError("planted")

    _replace(Fetch, "__init__", fail_once)


def blind_leader():
    """The group's leader assigns by the metadata of a Kafka that is starting, with no topics."""
    from faust.assignor import PartitionAssignor

    assign = PartitionAssignor.assign

    def assign_blindly(assignor, cluster, members):
        if len(members) == 3:
            cluster._partitions = {}
            PartitionAssignor.assign = assign
        return assign(assignor, cluster, members)

    _replace(PartitionAssignor, "assign", assign_blindly)


def kept_passwords():
    """A rotation ends in Postgres, and the broker never hears of it."""
    from unittest.mock import Mock

    from tidegate.rotation import steps

    apply = steps._apply
    _replace(steps, "_apply", lambda connection, broker, due: apply(connection, Mock(), due))


def follow_skew(file):
    """Move `time.time()` by the seconds in a file, whenever that exists. The log stays right."""
    true_time, skew = time.time, 0

    def follow():
        nonlocal skew
        while True:
            seconds = 0
            with suppress(OSError, ValueError):
                seconds = float(file.read_text())
            skew = seconds
            time.sleep(0.25)

    logging.time = SimpleNamespace(**vars(time))
    time.time = lambda: true_time() + skew
    threading.Thread(target=follow, daemon=True).start()


def _replace(owner, name, method):
    assert hasattr(owner, name), f"{owner.__name__} no longer has {name}"
    setattr(owner, name, method)


PLANTS = {
    "early-offsets": ("worker", early_offsets),
    "no-history": ("worker", no_history),
    "early-acks": ("connector", early_acks),
    "no-checkpoints": ("worker", no_checkpoints),
    "no-record": ("api worker migrate", no_record),
    "shared-fate": ("worker", shared_fate),
    "torn-cuts": ("worker", torn_cuts),
    "early-proofs": ("worker", early_proofs),
    "lost-deletes": ("worker", lost_deletes),
    "kept-passwords": ("api connector", kept_passwords),
    "crash": ("worker", crash),
}
# Not Tidegate's bugs: the roles have to get over these.
MISHAPS = {"blind-leader": ("worker", blind_leader)}

if sys.orig_argv[-1] == "worker" and "SKEW_FILE" in os.environ:
    follow_skew(Path(os.environ["SKEW_FILE"]))

if (file := Path(os.environ.get("PLANT_FILE", ""))).is_file():
    for roles, plant in map((PLANTS | MISHAPS).__getitem__, file.read_text().split()):
        if sys.orig_argv[-1] in roles.split():
            plant()
