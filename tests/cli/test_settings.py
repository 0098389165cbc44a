"""Settings go down the real path, as an operator and a real agent meet them."""

import tomllib

from tests.cli.test_verify import gateway
from tidegate.local.waiting import wait_until

__all__ = ["gateway"]


def test_a_real_agent_takes_settings_and_leaves_a_column_out(cli, source, gateway, name, tmp_path):
    gateway.mirror_one_table(3)
    wait = "wait --timeout 60 --publication"
    source.call("PATCH", f"/sources/{source.name}/devices/device-1", {"labels": {"site": "a"}})
    cli.run("settings set", source.name, "status_interval=30", "monthly_bytes=5GB")
    cli.run("settings set --label Site=a --table t", source.name, "priority=urgent")
    cli.run("settings set", name, "status-interval=45")
    cli.run(wait, "_settings", source.name)
    wait_until(lambda: "status_interval=45" in cli.out("settings show", name), "it never says")
    assert "t: priority=urgent" in cli.out("settings show", source.name)
    assert "monthly_bytes=5 GB" in cli.out("why", name)
    assert "agent.devices.device-1.status_interval" in cli.out("policy show", source.name)

    cli.run("config export --source", source.name, file := tmp_path / "config.toml")
    exported = tomllib.loads(file.read_text())["sources"][source.name]
    assert "publications" not in exported
    assert exported["policy"]["agent"]["labels"] == {
        "site=a": {"tables": {"t": {"priority": "urgent"}}}
    }
    cli.run("config plan --check --source", source.name, file)
    file.write_text(file.read_text().replace("status_interval = 45", "status_interval = 50"))
    assert "agent.devices.device-1.status_interval: 45.0 -> 50.0" in cli.out("config apply", file)
    wait_until(lambda: "status_interval=50" in cli.out("settings show", name), "it never says")

    (review,) = source.items("/schema-reviews")
    cli.run("reviews approve --ignore v", review["id"])
    cli.run(wait, "_left_out", name)
    gateway.app.run("INSERT INTO t VALUES (9, 'new')")
    cli.run("wait --timeout 60 --through now", name)
    assert cli.out("verify", name).startswith("t: equal (4 rows")
    cli.run("reviews approve --rename v=v", review["id"])
    wait_until(gateway.is_equal, "the column never comes back")

    gateway.app.run("CREATE TABLE diary (line); INSERT INTO diary VALUES (1)")
    source.approve("diary")
    cli.run("settings set", name, "exclude_tables=diary")
    cli.run(wait, "_settings", name)
    cli.run("wait --timeout 60 --through now", name)


def test_a_setting_that_the_cloud_cannot_make_is_refused_by_name(cli, source):
    for arguments, said in (
        (["mqtt_url=x"], "and not 'mqtt_url'"),
        (["priority=low"], "is set for a table"),
        (["flush_interval=soon"], "give seconds"),
        (["status_interval=0"], "agent.status_interval"),
        (["--label", "site", "flush_interval=1"], "is not KEY=VALUE"),
        (["--label", "a=1", "--label", "b=2", "flush_interval=1"], "--label once"),
        (["--table", "a", "--table", "b", "exclude_columns=pin"], "--table once"),
        (["--label", "", "flush_interval=1"], "--label is empty"),
    ):
        assert said in cli.error("settings set", source.name, *arguments, status=2)
    assert cli.json("publications list", source.name) == []


def test_no_exclusion_is_lifted_in_passing(cli, source, tmp_path):
    def excluded():
        return cli.json("policy show", source.name)["agent"]["tables"]["t"]["exclude_columns"]

    cli.run("config export --source", source.name, stale := tmp_path / "stale.toml")
    change = f"settings set {source.name} --table t"
    cli.run(change, "exclude_columns=phone")
    assert "send t.phone again" in cli.error(change, "exclude_columns=email", status=2)
    assert "send t.phone again" in cli.error("config apply", stale, status=2)
    assert excluded() == ["phone"]
    cli.run(change, "exclude_columns=email, phone")
    cli.run(change, "exclude_columns=email", "--yes")
    assert excluded() == ["email"]

    cli.run("config export --source", source.name, file := tmp_path / "new.toml")
    cli.run(change, "exclude_columns=default")
    assert "stop sending t.email" in cli.error("config apply", file, status=2)
    typo = cli.run("settings set --label site=Olso", source.name, "exclude_tables=t")
    assert "No device has the label site=Olso" in typo.output
