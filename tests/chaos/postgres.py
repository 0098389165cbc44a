"""Faults of Postgres that leave it answering. Each is in force for the length of a block."""

import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

import psycopg
from rich.console import Console

from tests.chaos.rig import ROLES
from tidegate.local import postgres
from tidegate.local.conda import fetch_environment, fetch_program
from tidegate.local.folder import claim, part_log
from tidegate.local.ports import HOST
from tidegate.local.process import TIDEGATE, Command, Supervised
from tidegate.local.waiting import wait_until

_DISK_SIZE = "4g"


@dataclass
class Setback:
    """What failovers and restores took away: all that the replica or the dump lacked."""

    records: int = 0
    actions: int = 0
    """Those of operators, which Kafka cannot give back."""
    watermarks: Counter = field(default_factory=Counter)
    """How often the watermark of each agent's table went back, by lineage id."""
    devices: set = field(default_factory=set)
    """Those that were added meanwhile, each as its source and name."""
    spans: list = field(default_factory=list)
    """For each failover or restore, a start and an end between which it kept nothing."""

    def add(self, had, kept, span):
        self.records += had.records - kept.records
        self.actions += had.actions - kept.actions
        self.watermarks.update(lineage_id for lineage_id, _ in had.watermarks - kept.watermarks)
        self.devices |= had.devices - kept.devices
        self.spans.append(span)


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
            began = time.time()
            yield
            rig.take_down("postgres")
            span = began, time.time()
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
    setback.add(had, kept, span)


@contextmanager
def older_dump(rig, setback):
    """Postgres is dumped before the block, and restored from that dump after it."""
    dump = take_dump(rig)
    yield
    with restoring(rig, dump, setback):
        pass


def take_dump(rig):
    """Return the file, and the time at which it was complete."""
    file = rig.data_dir / "tidegate.dump"
    _run_client(rig, "pg_dump", "--format=custom", f"--file={file}", rig.endpoints.postgres_dsn)
    return file, time.time()


@contextmanager
def restoring(rig, dump, setback):
    """Follow docs/how-to/disasters.md. The block runs before the roles start again."""
    (file, dumped_at), admin = dump, rig.endpoints.postgres_admin_dsn
    with ExitStack() as stopped:
        for role in ROLES:  # Another fault would start its role again, or wait for it.
            stopped.enter_context(rig.locks[role])
        stopped.enter_context(rig.without(*ROLES, number=signal.SIGTERM))
        with rig.postgres() as db:
            had = _read_contents(db)
        with _administer(rig) as db:
            db.execute("DROP DATABASE tidegate WITH (FORCE)")
            db.execute("CREATE DATABASE tidegate OWNER tidegate")
        _run_client(rig, "pg_restore", "--single-transaction", f"--dbname={admin}", file)
        with rig.postgres() as db:
            setback.add(had, _read_contents(db), (dumped_at, time.time()))
        yield
        settings = {**os.environ, **rig.endpoints.server_environment(), **rig.role_settings}
        Command([*TIDEGATE, "migrate"], settings).run("migrate", part_log(rig.data_dir, "migrate"))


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


def _run_client(rig, program, *arguments):
    command = Command([fetch_program("postgresql", program), *arguments], os.environ)
    command.run(f"run {program}", part_log(rig.data_dir, program))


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
    devices: set


_CONTENTS = """
    SELECT (SELECT coalesce(sum(next_offset), 0)::bigint FROM (
                SELECT max(next_offset) AS next_offset FROM tidegate.ingress_positions
                GROUP BY partition) AS ends),
           (SELECT count(*) FROM tidegate.audit_log
            WHERE action NOT IN ('device.enrol_refused', 'rows.read'))"""
_WATERMARKS = """
    SELECT id, (epoch_rank, server_watermark)::text
    FROM tidegate.edge_table_lineages WHERE chained"""
_DEVICES = """
    SELECT s.name, d.name FROM tidegate.devices d JOIN tidegate.sources s ON s.id = source_id"""
# The stream can end inside a WAL record, so replay may never reach the last position received.
_REPLAYED = """
    SELECT coalesce(bool_and(
        coalesce(wait_event, '') IN ('RecoveryWalStream', 'RecoveryRetrieveRetryInterval')), true)
    FROM pg_stat_activity WHERE backend_type = 'startup'"""


def _read_contents(db):
    records, actions = db.execute(_CONTENTS).fetchone()
    return _Contents(records, actions, set(db.execute(_WATERMARKS)), set(db.execute(_DEVICES)))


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
                return _read_contents(db)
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
