"""Reads an export with DuckDB, as the manual does, and Postgres without the export's code."""

import json
import re
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from urllib.parse import unquote

import duckdb
import psycopg
from psycopg import sql
from psycopg.rows import dict_row
from psycopg.types.multirange import Multirange
from psycopg.types.string import TextLoader
from pyarrow import parquet

MANUAL = Path(__file__).parents[2] / "docs/how-to/export.md"
BOOKKEEPING = re.compile(r"_key|_epoch|_seq|_schema|_tg_(?!residue).*")


def duck():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    connection.execute("SET TimeZone = 'UTC'")
    return connection


DUCK = duck()


def read(folder):
    query = DUCK.sql(f"SELECT * FROM '{folder}/*.parquet'")
    return query.to_arrow_table().to_pylist()


def types(folder):
    described = DUCK.execute("DESCRIBE FROM read_parquet(?)", [f"{folder}/*.parquet"]).fetchall()
    return {name: kind for name, kind, *_ in described}


def bag(rows):
    return Counter(repr(sorted((name, _plain(v)) for name, v in row.items())) for row in rows)


def _plain(value):
    match value:
        case Multirange():
            return [{"lower": each.lower, "upper": each.upper} for each in value]
        case Decimal():
            return value.as_integer_ratio()
        case datetime() if value.tzinfo:
            return value.astimezone(UTC)
    return str(value) if type(value).__name__ == "UUID" else value


def in_files(root, source):
    """Each relation's rows, by its name."""
    folders = (each for each in (root / source).iterdir() if each.is_dir())
    return {unquote(each.name): bag(read(each)) for each in folders}


def in_postgres(dsn, source, names):
    found = {}
    with psycopg.connect(dsn, row_factory=dict_row) as db:
        db.adapters.register_loader("jsonb", TextLoader)
        for name in names:
            query = sql.SQL("SELECT * FROM {}").format(sql.Identifier(source, name))
            rows = db.execute(query).fetchall()
            found[name] = bag(
                {k: v for k, v in row.items() if not BOOKKEEPING.fullmatch(k)} for row in rows
            )
    return found


def export_and_compare(cli, source, root, names, *words):
    """Export, and assert that the folder has these relations, as Postgres has them."""
    dsn = source.endpoints.postgres_dsn
    while True:
        before = in_postgres(dsn, source.name, names)
        report = cli.json("export", source.name, *words, "--to", root)
        if before == in_postgres(dsn, source.name, names):
            assert in_files(root, source.name) == before
            return {each["name"]: each for each in report["relations"]}


def everything_in(root):
    """All that any file under a folder holds, as one text: rows, statistics and the manifest."""
    texts = []
    for path in filter(Path.is_file, root.rglob("*")):
        texts.append(repr(data := path.read_bytes()))
        if data.endswith(b"PAR1"):
            texts.append(repr(parquet.ParquetFile(path).read().to_pylist()))
    return "\n".join(texts)


def manifest(root, source):
    return json.loads((root / source / "export.json").read_text())
