"""`check`, `status`, `uninstall` and the settings."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.device.application import contents, query
from tests.device.broker import AGENT
from tests.device.histories import HISTORIES
from tidegate.device.cli import main
from tidegate.device.settings.config import SETTINGS, AgentSettings, Config
from tidegate.device.settings.selection import TableRule

ACCOUNT = ["--mqtt-url=mqtt://127.0.0.1:1", "--root=s/d", "--username=u"]


@pytest.fixture
def cli(rig, capsys):
    """Gives the exit status, or the error message, and what was printed."""

    def cli(command, *flags):
        with pytest.raises(SystemExit) as exit:
            main([command, f"--db={rig.config.db}", f"--state={rig.config.state}", *flags])
        return exit.value.code, capsys.readouterr().out

    return cli


def files(rig):
    return {file.name: file.read_bytes() for file in rig.app.path.parent.iterdir()}


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_check_says_what_would_sync_and_writes_nothing(rig, cli, journal_mode):
    rig.app.run(
        "CREATE TABLE a(id INTEGER PRIMARY KEY, v, pin); CREATE TABLE b(v); CREATE TABLE c(x);"
        "CREATE VIRTUAL TABLE d USING fts5(text)"
    )
    rig.app.disconnect()
    before = files(rig)
    code, said = cli("check", "--exclude-column=a.pin", "--exclude-table=c")
    assert (code, files(rig)) == (0, before)
    assert said.splitlines()[:6] == [
        "a: will sync id, v (key: id)",
        "  not pin: it is excluded",
        "b: will sync v (key: rowid)",
        "  it has no primary key, so a VACUUM that renumbers its rows is a gap",
        "c: will not sync: it is excluded",
        "d: will not sync: it is a virtual table, which cannot have triggers",
    ]
    assert ("waits for the agent's reads" in said) is (journal_mode == "delete")
    assert "misspelt" not in said
    assert "keeps the rows that are deleted here" in cli("check", "--keep-history=b")[1]
    assert "'cc' matches no table" in cli("check", "--exclude-table=cc")[1]


def test_check_fails_for_a_table_that_should_sync_and_cannot(synced, cli):
    code, said = cli("check", "--json", "--exclude-column=t.id")
    other, t = json.loads(said)["tables"]
    assert (code, other["installed"], t["syncs"], t["is_fault"]) == (1, True, False, True)


def test_check_warns_of_a_rebuild_that_copies_the_triggers_onto_another_key(synced, cli):
    assert "copies a table's triggers" in cli("check")[1]
    saved = query(synced.app.path, "SELECT sql FROM sqlite_master WHERE tbl_name = 't'")
    synced.app.run("DROP TABLE t; CREATE TABLE t(serial TEXT PRIMARY KEY, v)")
    synced.app.run(";".join(each["sql"] for each in saved if "TRIGGER" in each["sql"]))
    assert "no such column" in synced.app.attempt("INSERT INTO t VALUES ('a', 1)")
    synced.sync()
    synced.app.run("SELECT * FROM t; INSERT INTO t VALUES ('a', 1)")
    synced.sync()


def test_check_warns_of_a_tool_that_drops_the_journals(synced, cli):
    assert "must leave _tidegate_* alone" in cli("check")[1]
    for table in query(synced.app.path, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        if table["name"].startswith("_tidegate_"):
            synced.app.run(f"DROP TABLE {table['name']}")
    assert "no such table" in synced.app.attempt("DELETE FROM t")
    synced.sync()
    synced.app.run("SELECT * FROM t; DELETE FROM t")  # The read makes it load the schema again.
    synced.sync()


def test_names_cannot_steer_the_terminal(rig, cli):
    rig.app.run('CREATE TABLE "a\x1b[2J\nb"(v)')
    rig.sync()
    for command in ("check", "status"):
        assert r"a\x1b[2J\nb" in cli(command)[1]


def test_an_ascii_terminal_gets_names_escaped(rig):
    rig.app.run("CREATE TABLE größe(v)")
    command = [*AGENT, "check", f"--db={rig.app.path}"]
    said = subprocess.check_output(command, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert said.startswith(rb"gr\xf6\xdfe: will sync")


def test_status_shows_a_pause_with_its_reason_and_backlog(synced, cli):
    synced.pause("t")
    synced.app.run("DELETE FROM t WHERE id = 1")
    synced.wait(2)
    assert cli("status")[1].startswith("The agent is running")
    synced.kill()
    assert cli("status")[1].splitlines() == [
        "No agent is running",
        "The link has carried 0 bytes this month",
        "other  synced    watermark 3, 0 rows buffered (0 bytes), 0 bytes sent this month",
        "t      paused    watermark 3, 1 rows buffered (55 bytes), 0 bytes sent this month",
        "  paused: testing",
    ]
    assert json.loads(cli("status", "--json")[1])["tables"][1]["buffered_rows"] == 1


@pytest.mark.parametrize("history", ["names_that_need_quoting", "virtual_tables_stand_beside"])
def test_uninstall_leaves_the_schema_as_it_was(rig, cli, history):
    rig.app.run(";".join(HISTORIES[history]))
    before = contents(rig.app.path, "sqlite_master")
    rig.sync()
    assert contents(rig.app.path, "sqlite_master") != before
    assert "stop the agent first" in cli("uninstall")[0]
    rig.kill()
    assert cli("uninstall")[0] == cli("uninstall")[0] == 0
    assert contents(rig.app.path, "sqlite_master") == before


def test_what_changed_while_uninstalled_is_sent_after_a_new_install(synced, cli):
    synced.kill()
    cli("uninstall")
    synced.app.run("DELETE FROM t WHERE id = 2")
    synced.sync()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exclude_table = ['a']", "unknown setting 'exclude_table' (did you mean exclude_tables?)"),
        ("exclude_tables = 'a'", "exclude_tables must be a list of names"),
        ("[tables.a]\nexclude = ['b']", "table 'a': unknown setting 'exclude'"),
        ("flush_interval = 0", "flush_interval must be seconds, above 0"),
        ("format_version = 2", "format_version must be 1"),
        ("db = ", "is not valid TOML"),
        ("ca_file = 'ca.pem'", "need an mqtts:// URL"),
        ("password_file = 'absent'", "cannot read the password file"),
    ],
)
def test_a_fault_in_the_config_is_named(cli, tmp_path, text, message):
    (tmp_path / "device.toml").write_text(text)
    assert message in cli("run", f"--config={tmp_path}/device.toml", *ACCOUNT)[0]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--mqtt-url=http://127.0.0.1", "mqtt_url must be"),
        ("--mqtt-url=mqtt://127.0.0.1:port", "mqtt_url must be"),
        ("--mqtt-url=mqtt://u:secret@127.0.0.1:1", "takes no account"),
        ("--root=s/#", "root must be SOURCE/DEVICE"),
        ("--exclude-column=pin", "takes TABLE.COLUMN"),
        ("--state={db}", "must not be the application's database"),
        ("--state={db}.copy", "is not a state file of this agent"),
    ],
)
def test_a_fault_in_a_flag_is_named(synced, cli, flag, message):
    synced.app.run(f"VACUUM INTO '{synced.app.path}.copy'")
    assert message in cli("run", *ACCOUNT, flag.format(db=synced.app.path))[0]


@pytest.mark.parametrize("text", ["a b", "a b  \n", "\n\t a b\r\n \r\n\r\n", "\ufeffa b\xa0\r"])
def test_space_around_a_password_does_not_count(tmp_path, text):
    (tmp_path / "password").write_bytes(text.encode())
    flags = {"mqtt_url": "mqtt://127.0.0.1", "root": "s/d", "username": "u"}
    settings = AgentSettings(None, {**flags, "password_file": str(tmp_path / "password")})
    assert settings.broker().password == "a b"


@pytest.mark.parametrize(
    ("text", "message"), [("", "is empty"), (" \n\n", "is empty"), ("u\npw", "has several lines")]
)
def test_a_password_file_without_one_password_is_named(cli, tmp_path, text, message):
    (tmp_path / "password").write_text(text)
    said = cli("run", *ACCOUNT, f"--password-file={tmp_path}/password")[0]
    assert f"the password file {tmp_path}/password {message}" in said


def test_the_manual_has_every_setting_and_its_example_loads(tmp_path):
    docs = Path(__file__).parents[2] / "docs"
    manual = (docs / "reference/device.md").read_text()
    assert [name for name in SETTINGS if f"`{name}`" not in manual] == []
    guide = (docs / "how-to/install-device-agent.md").read_text()
    example = re.search(r"```toml\n(.*?)```", guide, re.DOTALL)[1]
    example = re.sub(r'password_file = ".*"', 'password_file = "password"', example)
    (tmp_path / "device.toml").write_text("\ufeff" + example, newline="\r\n")
    (tmp_path / "password").write_text("secret\r\n")
    settings = AgentSettings(tmp_path / "device.toml", {"flush_interval": 1})
    assert (settings.broker().port, settings.broker().password) == (8883, "secret")
    assert settings.config().flush_interval == 1 != Config.flush_interval
    assert TableRule("readings", keep_history=True) in settings.rules.tables
