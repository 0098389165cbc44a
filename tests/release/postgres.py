"""Saves a Postgres database as SQL, and loads it into an empty one."""

import os
import re
import socket
import subprocess
from datetime import timedelta

import psycopg
from psycopg import sql

from tidegate.local.conda import fetch_program

_TIME_COLUMNS = """
SELECT table_name, array_agg(column_name::text)
FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
WHERE table_schema = 'tidegate' AND table_type = 'BASE TABLE'
  AND data_type = 'timestamp with time zone'
GROUP BY table_name
"""


def save(dsn, file, sources):
    schemas = [f"--schema={name}" for name in ("tidegate", *sources)]
    options = ["--no-owner", "--rows-per-insert=1000", "--encoding=UTF8", *schemas]
    command = [fetch_program("postgresql", "pg_dump"), *options, dsn]
    dump = subprocess.check_output(command, env={"PATH": os.defpath}, encoding="utf-8")
    # Drop psql's own commands and the headings. Heartbeats and leases name the machine.
    dump = re.sub(r"^(\\(un)?restrict .*|--|-- (Data for )?Name: .*)\n+", "", dump, flags=re.M)
    file.write_text(dump.replace(f"'{socket.gethostname()}-", "'host-"), encoding="utf-8")


def load(dsn, file, shift_ms):
    """Run the dump, and make the times in Tidegate's own tables `shift_ms` later."""
    with psycopg.connect(dsn) as connection:
        connection.execute(file.read_bytes())
        for table, columns in connection.execute(_TIME_COLUMNS).fetchall():
            moves = [sql.SQL("{0} = {0} + %(by)s").format(sql.Identifier(c)) for c in columns]
            update = sql.SQL("UPDATE {} SET {}").format(
                sql.Identifier("tidegate", table), sql.SQL(", ").join(moves)
            )
            connection.execute(update, {"by": timedelta(milliseconds=shift_ms)})
        # These two are times as well, in milliseconds and in microseconds.
        connection.execute(
            "UPDATE tidegate.ingress_positions SET appended_at = appended_at + %s", [shift_ms]
        )
        connection.execute("UPDATE tidegate.events SET position = position + %s", [shift_ms * 1000])
