"""Tests as another project would write them. The fixtures come with Tidegate's pytest plugin."""


def test_a_row_reaches_the_mirror(tidegate_source, tidegate_device):
    tidegate_device.send("readings", [{"id": 1, "celsius": 21.5}])
    tidegate_source.approve("readings")
    tidegate_source.lineage("readings", status="active", staged_rows=0)

    (row,) = tidegate_source.mirror("readings")
    assert (row["_device"], row["id"], row["celsius"]) == ("device-1", 1, 21.5)


def test_a_table_over_its_cap_is_paused_and_then_resumed(tidegate_source, tidegate_device):
    tidegate_source.set_policy(max_pending_rows_per_lineage=2)
    tidegate_device.send("readings", [{"id": n} for n in (1, 2, 3)])
    assert tidegate_device.next_control()["control_kind"] == "pause_lineage"

    tidegate_source.approve("readings")
    resume = tidegate_device.next_control()
    assert (resume["control_kind"], resume["server_watermark"]) == ("resume_lineage", 3)
