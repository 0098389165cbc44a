"""Why an agent cannot start or sync, as an operator and an analyst see it, with the real agent."""

import os

from tests.cli.test_incomplete import verify_until
from tests.cli.test_verify import gateway
from tests.device.broker import wait_for

__all__ = ["gateway"]


def test_the_cause_is_shown_everywhere_until_it_is_fixed(cli, source, gateway, db, name, tmp_path):
    def shown():
        (device,) = source.items("/devices")
        views = [
            db.execute(f"SELECT device_fault FROM {source.name}.{view}").fetchall()[0][0]
            for view in ("_devices", "_tables")
        ]
        return device["health"], device["causes"], views

    agent = gateway.mirror_one_table(3)
    os.link(gateway.app.path, tmp_path / "link")
    found = cli.why(name, "two_paths")
    assert "remove the other link" in found["two_paths"]["details"][0]
    assert not found.keys() & {"up_to_date", "capture_broken"}
    assert "two_paths" in cli.json("verify", name, status=4)[0]["error"]
    health, causes, (of_device, of_table) = shown()
    assert (health, causes, of_device) == ("problem", ["two_paths"], "two_paths")
    assert "two paths" in of_table

    (tmp_path / "link").unlink()
    agent.kill()
    assert gateway.start("--flush-interval=0").finish() == 1
    found = cli.why(name, "cannot_run")
    assert "flush_interval must be" in found["cannot_run"]["details"][0]
    assert not found.keys() & {"up_to_date", "not_synced"}
    assert "cannot_run" in cli.json("verify", name, status=4)[0]["error"]
    assert shown() == ("problem", ["cannot_run"], ["cannot_run"] * 2)

    agent.state.write_bytes(agent.state.read_bytes()[:1000])
    gateway.app.run("DELETE FROM t WHERE id = 1")
    gateway.start()
    wait_for(gateway.is_equal)
    cli.why(name, "up_to_date")
    assert verify_until(cli, name, 0).startswith("t: equal")
    wait_for(lambda: shown() == ("ok", [], [None, None]))
