"""Quix Streams from Kafka into Postgres, in its own environment. Prints the seconds it took."""

import json
import sys
import tempfile
import time
from typing import Any

from psycopg2.extensions import parse_dsn
from quixstreams import Application
from quixstreams.sinks.community.postgresql import PostgreSQLSink

job = json.load(sys.stdin)
moments: list[float] = []


def rows_of(batch: dict[str, Any], key: str, *_: object) -> list[dict[str, Any]]:
    if not moments:
        moments.append(time.monotonic())
    return [each["row"] | {"_device": key, "_seq": each["commit_seq"]} for each in batch["rows"]]


class Sink(PostgreSQLSink):
    written = 0

    def write(self, batch: Any) -> None:
        super().write(batch)
        self.written += batch.size
        if self.written >= job["rows"]:
            moments.append(time.monotonic())
            app.stop()


with tempfile.TemporaryDirectory() as state:
    app = Application(
        job["kafka"],
        consumer_group=job["name"],
        auto_offset_reset="earliest",
        commit_every=2,  # As fast as 1, and faster than 10 or 50.
        commit_interval=1,
        consumer_poll_timeout=0.05,
        consumer_extra_config={"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 50},
        state_dir=state,
        loglevel="WARNING",
    )
    sink = Sink(
        **parse_dsn(job["dsn"]),
        schema_name=job["name"],
        table_name="t0",
        schema_auto_update=False,
        include_metadata=False,
        primary_key_columns=["_device", "id"],
        upsert_on_primary_key=True,
    )
    topic = app.topic(job["name"], key_deserializer="str", value_deserializer="json")
    app.dataframe(topic).apply(rows_of, expand=True, metadata=True).sink(sink)
    app.run()
print(moments[1] - moments[0])
