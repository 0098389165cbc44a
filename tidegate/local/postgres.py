"""PostgreSQL with one database, owned by one ordinary role."""

import os
import pwd
import shutil
import signal
import stat
from pathlib import Path

from tidegate.local.cache import CACHE_VARIABLE
from tidegate.local.errors import StackError
from tidegate.local.folder import DataFolder, write_private
from tidegate.local.ports import HOST
from tidegate.local.process import Command

ROLE = "tidegate"
ADMIN = "postgres"
STAND_IN_FOR_ROOT = "nobody"

CONFIG = """\
listen_addresses = '{host}'
port = {port}
unix_socket_directories = ''
max_connections = 200
shared_buffers = 256MB
work_mem = 16MB
max_wal_size = 4GB
checkpoint_timeout = 15min
# A transaction that is left open slows ingest more and more.
idle_in_transaction_session_timeout = 10min
# Files in the data folder, which the next start clears, rather than litter in /dev/shm.
dynamic_shared_memory_type = mmap
jit = off
timezone = 'UTC'
shared_preload_libraries = 'pg_stat_statements'
log_line_prefix = '%m [%p] %a '
"""

# Run in template1, so that every later database has the extension too. One statement a line.
SETUP = """\
ALTER ROLE {admin} PASSWORD '{admin_password}'
CREATE ROLE {role} LOGIN CREATEDB PASSWORD '{password}' IN ROLE pg_monitor, pg_checkpoint
CREATE EXTENSION pg_stat_statements
GRANT EXECUTE ON FUNCTION pg_stat_statements_reset TO {role}
CREATE DATABASE {role} OWNER {role}
"""


def prepare(folder: DataFolder, prefix: Path) -> Command:
    """Create the cluster if it is new, write its configuration, and say how to run it."""
    home = folder.path / "postgres"
    if not home.exists():
        _create(folder, prefix, home)
    config = CONFIG.format(host=HOST, port=folder.port("postgres"))
    files = {"postgresql.conf": config + folder.extra_config("postgresql.conf")}
    # Postgres reads a TLS key only if it is its own, so it gets copies of such files.
    for file in (folder.path / "extra/postgres").glob("*"):
        files[file.name] = folder.extra_config(f"postgres/{file.name}")
    for name, text in files.items():
        write_private(home / name, text)
        hand_over(home / name)
    return command(prefix, home, "postgres")


def _create(folder: DataFolder, prefix: Path, home: Path) -> None:
    draft = home.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    hand_over(draft)
    log = folder.log("postgres")
    command(
        prefix,
        draft,
        "initdb",
        f"--username={ADMIN}",
        "--auth-host=scram-sha-256",
        "--auth-local=reject",
        "--encoding=UTF8",
        "--locale=C",
        "--locale-provider=builtin",
        "--builtin-locale=C.UTF-8",
        "--no-instructions",
    ).run("create the Postgres cluster", log)
    command(
        prefix,
        draft,
        "postgres",
        "--single",
        "--exit_on_error=on",
        "--log_min_error_statement=panic",  # A failed statement could show the password.
        "template1",
    ).run(
        "create the Postgres database",
        log,
        stdin=SETUP.format(
            role=ROLE,
            password=folder.kept.postgres_password,
            admin=ADMIN,
            admin_password=folder.kept.postgres_admin_password,
        ),
    )
    draft.rename(home)


def command(prefix: Path, home: Path, program: str, *arguments: str) -> Command:
    """How to run one of Postgres's programs on the cluster in `home`."""
    account = _stand_in()
    if account:
        _check_reachable(prefix)
    return Command(
        [prefix / "bin" / program, *arguments],
        # Root enters the folder before the change of user. Through this link Postgres then
        # reaches it without passing its parents, which can stay closed to everyone else.
        {"PGDATA": "/proc/self/cwd" if account else str(home), "PATH": os.defpath},
        cwd=home,
        uid=account.pw_uid if account else None,
        gid=account.pw_gid if account else None,
        stop_signal=signal.SIGINT,
        # Unlike SIGKILL, this has the postmaster end its backends and free its shared memory.
        orphan_signal=signal.SIGQUIT,
    )


def _stand_in() -> pwd.struct_passwd | None:
    """Choose the user that runs Postgres when we are root, since Postgres refuses to be root."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam(STAND_IN_FOR_ROOT)
    except KeyError:
        raise StackError(
            f"Postgres does not run as root, and there is no user {STAND_IN_FOR_ROOT} to run it as"
        ) from None


def hand_over(path: Path) -> None:
    """Give a file or folder to the user that Postgres runs as."""
    if account := _stand_in():
        os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)


def _check_reachable(prefix: Path) -> None:
    for parent in prefix.resolve().parents:
        if not parent.stat().st_mode & stat.S_IXOTH:
            raise StackError(
                f"Postgres runs as {STAND_IN_FOR_ROOT}, who cannot reach its programs through "
                f"{parent}. Set {CACHE_VARIABLE} to a folder that every user can enter"
            )
