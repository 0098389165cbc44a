"""The workers are away for longer than a source can buffer."""

import signal
from contextlib import ExitStack

from tests.sources.gateway import syncing_gateways, write_until


def test_every_mirror_ends_equal_after_an_overflow(stack, new, tmp_path):
    tenant = new.tenant(incoming_queue_bytes=20_000, in_flight_bytes=15_000)
    with ExitStack() as exits:
        gateways = syncing_gateways(tenant, 3, tmp_path, exits)

        with stack.down("worker-1", signal.SIGTERM):
            write_until(gateways[:1], lambda: tenant.state()["halted_since"], "it never halted")
            tenant.wait_for(queue_messages=bool)
            write_until(gateways, lambda: tenant.state()["overflows"], "it never overflowed")

        for gateway in gateways:
            gateway.wait_until_mirrored()
    assert tenant.totals()["in_flight_bytes_max"] <= 15_000
