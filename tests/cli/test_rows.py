"""`tidegate rows`, on the real stack."""

from datetime import UTC, datetime

from tests.cli import test_verify
from tests.pipeline.helpers import drained
from tests.pipeline.test_erasure import SECRET, holders
from tidegate.local.waiting import wait_until
from tidegate.testing.row_events import replay
from tidegate.topics.mqtt import Up

GONE = f"tel{SECRET}"
gateway = test_verify.gateway


def test_consumers_verify_and_why_are_told_and_no_repair_brings_a_row_back(
    cli, source, gateway, db, name
):
    source.set_policy(row_events=True)
    gateway.mirror_one_table(3)
    gateway.app.run(f"UPDATE t SET v = '{GONE}' WHERE id = 2")
    source.row_events("t", 4)
    chosen = (source.name, "t", "--where", f"v={GONE}")
    assert "Would erase 1 row of t" in cli.out("rows erase --dry-run", *chosen)
    assert "no column 'w'" in cli.error("rows erase --yes", *chosen[:3], "w=1", status=3)
    assert "no table 'u'" in cli.error("rows erase --yes", source.name, "u", *chosen[2:], status=3)
    assert "by its key" in cli.out("rows erase --dry-run", *chosen[:3], "v=unknown")
    assert GONE not in cli.out("rows erase --yes", *chosen)

    events = source.row_events("t", 5)
    (told,) = (each for each in events if each["op"] == "d")
    assert (told["op"], told["source"]["reason"]) == ("d", "operator")
    assert {name for name, value in told["before"].items() if value} == {"_device", "_key", "id"}
    assert sorted(row["id"] for row in replay(events).values()) == [1, 3]

    db.execute("DELETE FROM t WHERE id = 3")
    (result,) = cli.json("verify --repair", name)
    assert [each["key"] for each in result["differences"]] == ['{"id":3}']
    assert (result["equal"], result["not_compared"]) == (True, ["1 erased row on the device"])
    assert [row["id"] for row in source.mirror("t")] == [1, 3]
    assert cli.why(name, "erased_rows")["erased_rows"]["figures"] == {"erased_rows": 1}
    assert holders(source, db) == set()

    cli.run("rows readmit --yes", *chosen)
    assert 'missing {"id":2}' in cli.out("verify", name, status=1)
    cli.run("verify --repair", name)
    assert gateway.is_equal()


def test_samples_are_erased_where_they_are_staged_or_mirrored(cli, source, device, db):
    def send(day):
        times = (datetime(2026, 1, day, hour, tzinfo=UTC) for hour in range(3))
        samples = dict(zip(times, [{"who": who} for who in (GONE, "later", "stays")], strict=True))
        device.publish(device.table("t").telemetry(samples), Up.TELEMETRY)

    def erase(value):
        return cli.json("rows erase --yes", source.name, "t", "--where", f"who={value}")

    send(1)
    source.lineage("t", staged_rows=3)
    assert erase(GONE)["staged_batches"] == 1
    send(2)
    source.lineage("t", staged_rows=4)
    assert holders(source, db) == set()
    source.approve("t"), drained(source, device)
    wait_until(lambda: len(source.mirror("t")) == 4, "the samples are not mirrored")
    assert erase("later")["rows"] == 2
    assert [row["who"] for row in source.mirror("t")] == ["stays"] * 2
