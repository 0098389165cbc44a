"""With `every_change`, the cloud gets each change once, in order, or else it is told of a gap."""

from tidegate.device.config import AgentSettings


def test_the_setting_reaches_the_cloud_for_its_table_alone(synced, tmp_path):
    (tmp_path / "agent.toml").write_text("[tables.t]\nevery_change = true\n")
    synced.start(rules=AgentSettings(tmp_path / "agent.toml", {}).rules)
    synced.sync()

    modes = {name: each.every_change for name, each in synced.cloud.lineages.items()}
    assert modes == {"t": True, "other": False}
