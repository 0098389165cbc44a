"""Faults of Postgres that leave it answering. Each is in force for the length of a block."""

import shutil
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

import psycopg
from rich.console import Console

from tidegate.local import postgres
from tidegate.local.conda import fetch_environment
from tidegate.local.folder import claim, part_log
from tidegate.local.ports import HOST
from tidegate.local.process import Supervised
from tidegate.local.waiting import wait_until

_DISK_SIZE = "4g"


@dataclass
class Setback:
    """What failovers took away: whatever a primary had committed, and its replica lacked."""

    records: int = 0
    actions: int = 0
    """Those of operators, which Kafka cannot give back."""
    watermarks: Counter = field(default_factory=Counter)
    """How often the watermark of each agent's table went back, by lineage id."""


@contextmanager
def read_only(rig):
    """Half of the roles' sessions turn read-only. The others end, and new ones would stay so."""
    scopes = ("SYSTEM", "DATABASE tidegate")
    with _administer(rig) as db:
        try:
            for scope in scopes:
                db.execute(f"ALTER {scope} SET default_transaction_read_only = on")
            db.execute("SELECT pg_reload_conf()")
            db.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE starts_with(application_name, 'tidegate-') AND pid % 2 = 0"
            )
            yield
        finally:
            for scope in scopes:
                db.execute(f"ALTER {scope} RESET default_transaction_read_only")
            db.execute("SELECT pg_reload_conf()")


@contextmanager
def refusing(rig, table):
    """One of Tidegate's own tables refuses every new row."""
    rig.query(f"ALTER TABLE tidegate.{table} ADD CONSTRAINT refusing CHECK (false) NOT VALID")
    try:
        yield
    finally:
        rig.query(f"ALTER TABLE tidegate.{table} DROP CONSTRAINT refusing")


@contextmanager
def lagging_replica(rig, setback):
    """A streaming replica hears nothing during the block, and then takes the primary's place.

    It comes up at the primary's address as a standby, and is promoted a second later.
    """
    home = (rig.data_dir / "postgres").resolve()
    copy, former = home.with_name("postgres-replica"), home.with_name("postgres-former")
    _copy_cluster(rig, copy)
    upstream = f"host={HOST} port={rig.replication_port} user={postgres.ADMIN}"
    with _spare_server(rig, copy, f"--primary_conninfo={upstream}") as read_and_stop:
        _wait_streaming(rig)
        with rig.network["replica", "postgres"].swallowing():
            yield
            rig.take_down("postgres")
            kept = read_and_stop()
    home.rename(former)
    copy.rename(home)
    rig.bring_up("postgres")
    rig.wait_ready("postgres")
    time.sleep(1)
    with _administer(rig) as db:
        assert db.execute("SELECT pg_promote()").fetchone() == (True,)

    # The dead primary knows exactly what it had committed.
    with _spare_server(rig, former) as read_and_stop:
        had = read_and_stop()
    shutil.rmtree(former)
    setback.records += had.records - kept.records
    setback.actions += had.actions - kept.actions
    setback.watermarks.update(lineage_id for lineage_id, _ in had.watermarks - kept.watermarks)


@contextmanager
def own_disk(rig):
    """Keep Postgres's data on a tmpfs, for a rig that has not started yet.

    It gives the reason why this machine does not allow that, or None.
    """
    disk, link = rig.data_dir / "postgres-disk", rig.data_dir / "postgres"
    disk.mkdir()
    if refusal := _mount("-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "tmpfs", disk):
        yield refusal
        return
    try:
        with claim(rig.data_dir) as folder:
            postgres.prepare(folder, _programs())
        subprocess.run(["mv", link, disk], check=True)
        link.symlink_to(disk / "postgres")
        try:
            yield None
        finally:
            link.unlink()
            subprocess.run(["mv", disk / "postgres", link], check=True)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@contextmanager
def full_disk(rig):
    """The disk of `own_disk` shrinks to what is on it, so tables and the WAL cannot grow."""
    disk = rig.data_dir / "postgres-disk"

    def shrunk():
        return not _mount("-o", f"remount,size={shutil.disk_usage(disk).used}", disk)

    assert disk.is_mount(), "Postgres has no disk of its own"
    wait_until(shrunk, "the disk cannot be shrunk")
    try:
        yield
    finally:
        assert not _mount("-o", f"remount,size={_DISK_SIZE}", disk)


def _mount(*arguments):
    """Returns why it failed, or None."""
    try:
        done = subprocess.run(["mount", *arguments], capture_output=True, text=True, check=False)
    except OSError as error:
        return str(error)
    return f"mount failed: {' '.join(done.stderr.split())}" if done.returncode else None


def _administer(rig):
    return psycopg.connect(
        rig.endpoints.postgres_admin_dsn,
        dbname="postgres",
        options="-c default_transaction_read_only=off",
        autocommit=True,
    )


def _programs():
    return fetch_environment("postgresql", Console(stderr=True))


def _command(rig, home, program, *arguments):
    command = postgres.command(_programs(), home, program, *arguments)
    password = urlsplit(rig.endpoints.postgres_admin_dsn).password
    return replace(command, environment={**command.environment, "PGPASSWORD": password})


def _copy_cluster(rig, copy):
    copy.mkdir(mode=0o700)
    postgres.hand_over(copy)
    port = urlsplit(rig.endpoints.postgres_dsn).port
    _command(
        *(rig, copy, "pg_basebackup", "--pgdata=.", "--checkpoint=fast", "--no-sync"),
        *("--no-manifest", f"--host={HOST}", f"--port={port}", f"--username={postgres.ADMIN}"),
    ).run("copy the cluster", part_log(rig.data_dir, "postgres-spare"))
    (copy / "standby.signal").touch()
    postgres.hand_over(copy / "standby.signal")


def _wait_streaming(rig):
    with _administer(rig) as db:
        (now,) = db.execute("SELECT pg_current_wal_flush_lsn()").fetchone()
        caught_up = "SELECT FROM pg_stat_replication WHERE state = 'streaming' AND flush_lsn >= %s"
        wait_until(lambda: db.execute(caught_up, [now]).rowcount, "the replica does not stream")


@dataclass
class _Contents:
    records: int
    actions: int
    watermarks: set


_CONTENTS = """
    SELECT (SELECT coalesce(sum(next_offset), 0)::bigint FROM (
                SELECT max(next_offset) AS next_offset FROM tidegate.ingress_positions
                GROUP BY partition) AS ends),
           (SELECT count(*) FROM tidegate.audit_log)"""
_WATERMARKS = """
    SELECT id, (epoch_rank, server_watermark)::text
    FROM tidegate.edge_table_lineages WHERE chained"""
# The stream can end inside a WAL record, so replay may never reach the last position received.
_REPLAYED = """
    SELECT coalesce(bool_and(
        coalesce(wait_event, '') IN ('RecoveryWalStream', 'RecoveryRetrieveRetryInterval')), true)
    FROM pg_stat_activity WHERE backend_type = 'startup'"""


@contextmanager
def _spare_server(rig, home, *arguments):
    """Run a cluster where no role looks. It gives a function that reads it, and then stops it."""
    command = _command(rig, home, "postgres", f"--port={rig.spare_postgres_port}", *arguments)
    server = Supervised(command, part_log(rig.data_dir, "postgres-spare"))

    def read():
        try:
            with psycopg.connect(rig.endpoints.postgres_dsn, port=rig.spare_postgres_port) as db:
                if not db.execute(_REPLAYED).fetchone()[0]:
                    return None
                return _Contents(*db.execute(_CONTENTS).fetchone(), set(db.execute(_WATERMARKS)))
        except psycopg.OperationalError:
            return None

    def stop():
        server.stop()
        server.wait(time.monotonic() + 60)

    def read_and_stop():
        contents = wait_until(read, f"the server in {home} does not answer")
        stop()
        return contents

    try:
        yield read_and_stop
    finally:
        stop()
