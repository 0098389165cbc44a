from contextlib import contextmanager

from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tidegate.local.waiting import wait_until


def rows(first, last, **more):
    return [{"id": n, "v": f"v{n}", **more} for n in range(first, last + 1)]


def start_syncing(source, device, table="t", first=None):
    """Get the table's schema approved, with one row in the mirror."""
    device.send(table, first or rows(0, 0))
    source.approve(table)
    return drained(source, device, table)


def drained(source, device, table="t"):
    watermark = device.table(table).seq
    expected = {"status": "active", "staged_batches": 0, "server_watermark": watermark}
    return source.lineage(table, device.name, **expected)


def act(source, lineage, action, **body):
    return source.api.post(f"/lineages/{lineage['id']}/{action}", json=body or None)


def ids(source, table="t", device=None):
    return sorted(r["id"] for r in source.mirror(table) if device in (None, r["_device"]))


def as_sent(source, lineage):
    """The mirror's rows, read back into wire values."""
    found = source.items(f"/lineages/{lineage['id']}/mirror-rows")
    return [each["row"] for each in sorted(found, key=lambda each: each["commit_seq"])]


def story(source, until, **query):
    """The lineage and control events in brief, once `until` is the last."""
    told = []

    def complete():
        told[:] = [_brief(e) for e in source.items("/events", **query) if _brief(e)]
        return told[-1:] == [until]

    wait_until(complete, lambda: f"the events end {told}")
    return told


def _brief(event):
    data = event["data"]
    if "hold" in data:
        return f"paused {data['hold']}"
    return "resumed" if "released_hold" in data else data.get("control_kind")


def after_a_sweep(source):
    """Return once a sweep that began after now has finished."""
    if not hasattr(source, "witness"):
        source.witness = source.device("witness")
        source.witness.send("witness", rows(1, 2))
        source.lineage("witness", "witness", staged_rows=2)
    for _ in range(2):
        held = "volume" in source.lineage("witness", "witness")["holds"]
        caps = {"max_pending_rows_per_lineage": 99 if held else 1}
        caps |= {"max_pending_bytes_per_lineage": 10**6, "resume_threshold_percent": 80}
        source.set_policy(tables={"witness": caps})
        holds = ["schema_review"] if held else ["schema_review", "volume"]
        source.lineage("witness", "witness", holds=holds)


def refusals(source, device):
    """The codes of the dead letters, once all that the device has sent is handled."""
    device.status()
    return [letter["code"] for letter in source.items("/dead-letters", device=device.name)]


@contextmanager
def refusing(bootstrap, topic):
    """Have a topic refuse every write, since no record fits in one byte."""
    servers = {"bootstrap.servers": bootstrap, "log_level": 0}
    admin, producer = AdminClient(servers), Producer(servers)

    def alter(operation):
        entry = ConfigEntry("max.message.bytes", "1", incremental_operation=operation)
        change = ConfigResource("topic", topic, incremental_configs=[entry])
        admin.incremental_alter_configs([change])[change].result()

    def is_refusing():
        # The broker applies a setting after it has answered. Until then it refuses this record
        # for its time, which is centuries ahead.
        errors = []
        producer.produce(topic, b"", timestamp=2**45, on_delivery=lambda e, _: errors.append(e))
        producer.flush()
        return errors[0].code() == KafkaError.MSG_SIZE_TOO_LARGE

    alter(AlterConfigOpType.SET)
    try:
        wait_until(is_refusing, f"{topic} does not refuse writes")
        yield
    finally:
        alter(AlterConfigOpType.DELETE)
