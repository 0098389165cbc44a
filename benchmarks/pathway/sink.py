"""Pathway from Kafka into Postgres, in its own environment. It runs until it is killed."""

import json
import os
from urllib.parse import unquote, urlsplit

job = json.loads(input())
# The fastest of one or two threads, and of a commit every 50, 200, 500 or 1,500 ms.
THREADS, COMMIT_MS = (1, 200) if job["row_by_row"] else (2, 50)
os.environ["PATHWAY_THREADS"] = str(THREADS)

import pathway as pw  # noqa: E402 - it reads that variable as it is imported

# Pathway keeps the name `id` for itself.
COLUMNS = {"device": str, "seq": int, "row_id": int, "site": str, "sensor": str, "value": float}
COLUMNS |= {"level": int, "ok": int, "note": str, "taken_at": str}
KAFKA = {"fetch.queue.backoff.ms": "10", "fetch.wait.max.ms": "50", "auto.offset.reset": "earliest"}


@pw.udf(deterministic=True)
def rows_of(key: bytes, batch: bytes) -> list[tuple[*COLUMNS.values()]]:
    device, changes = key.decode(), json.loads(batch)["rows"]
    return [(device, each["commit_seq"], *each["row"].values()) for each in changes]


def read(**options: object) -> pw.Table:
    settings = KAFKA | {"bootstrap.servers": job["kafka"], "group.id": job["name"]}
    return pw.io.kafka.read(settings, job["name"], autocommit_duration_ms=COMMIT_MS, **options)


if job["row_by_row"]:
    schema = pw.schema_from_types(**COLUMNS)
    rows = read(format="json", schema=schema, json_field_paths={"row_id": "/id"})
else:
    listed = (
        read(format="raw", autogenerate_key=True)
        .select(row=rows_of(pw.this.key, pw.this.data))
        .flatten(pw.this.row)
    )
    rows = listed.select(**{name: pw.this.row[n] for n, name in enumerate(COLUMNS)})
rows = rows.with_columns(taken_at=pw.this.taken_at.dt.strptime("%Y-%m-%d %H:%M:%S"))
rows = rows.rename_by_dict({"device": "_device", "seq": "_seq"})

url = urlsplit(job["dsn"])
login = {"user": url.username, "password": unquote(url.password), "dbname": url.path[1:]}
pw.io.postgres.write(
    rows,
    login | {"host": url.hostname, "port": url.port},
    "t0",
    schema_name=job["name"],
    output_table_type="snapshot",
    primary_key=[rows["_device"], rows.row_id],
)
pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)
