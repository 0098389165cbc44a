"""The checks of Postgres, each on a database and a user of its own."""

import os
import secrets
import shutil
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from pydantic import SecretStr

from tidegate import startup
from tidegate.db.connections import CONNECTIONS_PER_ROLE, connect
from tidegate.db.migrate import migrate
from tidegate.doctor import postgres
from tidegate.local.ports import HOST, free_port
from tidegate.local.waiting import wait_until
from tidegate.settings import SettingsError


class Database:
    def __init__(self, endpoints, settings_from, encoding):
        self.name = name = f"doctor_{secrets.token_hex(4)}"
        self._admin = endpoints.postgres_admin_dsn
        self.alter(f"CREATE ROLE {name} LOGIN PASSWORD 'pw'")
        options = f"OWNER {name} ENCODING '{encoding}' LOCALE_PROVIDER libc LOCALE 'C'"
        self.alter(f"CREATE DATABASE {name} {options} TEMPLATE template0")
        self._admin = make_conninfo(self._admin, dbname=name)
        self.dsn = make_conninfo(self._admin, user=name, password="pw")
        variables = endpoints.server_environment() | {"TIDEGATE_POSTGRES_DSN": self.dsn}
        self.settings = settings_from(variables)

    def alter(self, statement):
        with psycopg.connect(self._admin, autocommit=True) as connection:
            connection.execute(statement.format(name=self.name))

    def migrate(self):
        with connect(self.dsn, "test") as connection:
            migrate(connection)
        return self

    def findings(self):
        return list(postgres.check_postgres(self.settings))


@pytest.fixture
def new_database(foreign_servers, settings_from):
    return lambda encoding="UTF8": Database(foreign_servers.endpoints, settings_from, encoding)


def test_an_empty_database_needs_only_migrating_and_is_left_empty(new_database):
    database = new_database()
    assert [each.fix for each in database.findings()] == ["Run `tidegate migrate`."]
    with psycopg.connect(database.dsn) as connection:
        assert connection.execute("SELECT to_regnamespace('tidegate')").fetchone() == (None,)
    assert database.migrate().findings() == []


@pytest.mark.parametrize(
    ("statement", "severity", "problem"),
    [
        ("ALTER ROLE {name} SET default_transaction_read_only = on", "error", "read-only"),
        ("ALTER ROLE {name} SET statement_timeout = '8s'", "warning", "is 8000 ms"),
        ("ALTER ROLE {name} SET synchronous_commit = off", "warning", "synchronous_commit is off"),
        ("ALTER ROLE {name} CONNECTION LIMIT 20", "error", "can open 20 connections"),
        ("ALTER DATABASE {name} CONNECTION LIMIT 21", "error", "can open 21 connections"),
        ("REVOKE CREATE ON DATABASE {name} FROM {name}", "error", "may not create schemas"),
        ("REVOKE DELETE ON tidegate.sources FROM {name}", "error", "on tidegate.sources."),
        ("ALTER SCHEMA tidegate OWNER TO CURRENT_USER", "error", "on the schema tidegate."),
        ("INSERT INTO tidegate.migrations (version) VALUES (9999)", "error", "A later release"),
        (
            "INSERT INTO tidegate.heartbeats (role, instance, seen_at)"
            " SELECT 'worker', n::text, 'infinity' FROM generate_series(1, 50) n",
            "error",
            f"worker 50 x {CONNECTIONS_PER_ROLE['worker']}",
        ),
    ],
)
def test_one_fault_is_one_finding_and_stops_no_role(new_database, statement, severity, problem):
    database = new_database().migrate()
    database.alter(statement)
    (finding,) = database.findings()
    assert problem in finding.problem
    assert (finding.severity, finding.loses_data) == (severity, False)
    startup.guard_postgres(database.settings)


def test_another_encoding_is_refused_unless_the_database_is_in_use(new_database, caplog):
    database = new_database("LATIN1")
    with pytest.raises(SettingsError, match=r"encoding is LATIN1.*ENCODING 'UTF8'"):
        startup.guard_postgres(database.settings)
    startup.guard_postgres(database.migrate().settings)
    assert "postgres can lose data: The database's encoding is LATIN1" in caplog.text


def test_a_role_warns_of_fsync_off(new_database, caplog):
    database = new_database().migrate()
    database.alter("ALTER SYSTEM SET fsync = off")
    try:
        database.alter("SELECT pg_reload_conf()")
        wait_until(database.findings, "the server has not read its settings again")
        startup.guard_postgres(database.settings)
    finally:
        database.alter("ALTER SYSTEM RESET fsync")
        database.alter("SELECT pg_reload_conf()")
        wait_until(lambda: not database.findings(), "fsync is still off")
    assert "postgres can lose data: fsync is off" in caplog.text


def test_the_servers_clock_is_compared_with_ours(new_database, monkeypatch):
    database = new_database().migrate()
    monkeypatch.setattr(postgres, "time", SimpleNamespace(time=lambda: time.time() + 7200))
    (finding,) = database.findings()
    assert "behind this machine's" in finding.problem


@contextmanager
def pgbouncer(database, folder, **options):
    """Run a PgBouncer in front of the database, and give its connection string."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed")
    port, server = free_port(), conninfo_to_dict(database.dsn)
    target = " ".join(f"{key}={server[key]}" for key in ("host", "port", "user", "password"))
    options |= {"listen_addr": HOST, "listen_port": port, "unix_socket_dir": "", "auth_type": "any"}
    options |= {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.
    lines = ["[databases]", f"{database.name} = {target}", "[pgbouncer]"]
    lines += [f"{name} = {value}" for name, value in options.items()]
    (config := folder / "pgbouncer.ini").write_text("\n".join(lines))
    with subprocess.Popen([program, config], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("process up" in line for line in process.stderr)
            yield make_conninfo(database.dsn, host=HOST, port=port)
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("mode", "round_robin"),
    [("transaction", 0), ("transaction", 1), ("statement", 0), ("session", 0)],
)
def test_a_pooler_is_refused_unless_it_keeps_sessions(new_database, tmp_path, mode, round_robin):
    database = new_database().migrate()
    with pgbouncer(database, tmp_path, pool_mode=mode, server_round_robin=round_robin) as dsn:
        if round_robin:  # Leave it two sessions to take in turn.
            with psycopg.connect(dsn) as one, psycopg.connect(dsn) as two:
                assert one.execute("SELECT 1") and two.execute("SELECT 1")
        database.settings = database.settings.model_copy(update={"postgres_dsn": SecretStr(dsn)})

        if mode == "session":
            assert database.findings() == []
        else:
            (finding,) = database.findings()
            assert "pool_mode = session" in finding.fix
            with pytest.raises(SettingsError, match="pooler shares sessions"):
                startup.guard_postgres(database.settings)
        with psycopg.connect(dsn, autocommit=True) as later:
            assert later.execute("SHOW default_transaction_read_only").fetchone() == ("off",)
