"""Other stream processors, each in its own environment, from a full topic into Postgres.

Each returns rows a second, and its start-up is not counted.
"""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from rich.console import Console

from benchmarks.baselines import baseline_table
from benchmarks.workload import Workload
from tidegate.db.connections import connect
from tidegate.local import Endpoints
from tidegate.local.cache import cached
from tidegate.local.waiting import wait_until

Records = Iterable[tuple[str, bytes]]


def quix_streams(endpoints: Endpoints, workload: Workload) -> float:
    command = _command("quix")
    with _job(endpoints, workload) as job:
        _produce(job, _batches(workload))
        return workload.rows / float(
            subprocess.check_output(command, input=json.dumps(job).encode())
        )


def pathway(endpoints: Endpoints, workload: Workload, *, row_by_row: bool) -> float:
    """It is frozen once it has written a first row, and timed from when the topic is full."""
    command, records = _command("pathway"), _rows if row_by_row else _batches
    first = replace(workload, devices=1, passes=1, batch_rows=1, device_prefix="first")
    with ExitStack() as cleanup:
        job = cleanup.enter_context(_job(endpoints, workload))
        db = cleanup.enter_context(connect(endpoints.postgres_dsn, "bench"))

        rename = f"ALTER TABLE {job['name']}.t0 RENAME ".encode()
        db.execute(rename + b"id TO row_id")
        cleanup.callback(db.execute, rename + b"row_id TO id")

        def wait_for(count: int, condition: str = "true", *values: object) -> None:
            query = f"SELECT count(*) FROM {job['name']}.t0 WHERE {condition}".encode()

            def has_all() -> bool:
                assert process.poll() is None, "Pathway has exited"
                return db.execute(query, values).fetchall() == [(count,)]

            wait_until(has_all, "Pathway has not written every row", 900, 0.05)

        _produce(job, records(first))
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.stderr, text=True)
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        print(json.dumps(job | {"row_by_row": row_by_row}), file=process.stdin, flush=True)
        wait_for(1)
        process.send_signal(signal.SIGSTOP)
        _produce(job, records(workload))
        process.send_signal(signal.SIGCONT)
        began, last = time.monotonic(), workload.passes * workload.batch_rows
        # Counting all rows is costly, so it waits for each device's last row first.
        wait_for(
            workload.devices, "_device = ANY (%s) AND row_id = %s", workload.device_names, last
        )
        wait_for(workload.rows + 1)
        return workload.rows / (time.monotonic() - began)


@contextmanager
def _job(endpoints: Endpoints, workload: Workload) -> Iterator[dict[str, str | int]]:
    """A topic, and a schema of the same name whose table is checked afterwards."""
    kafka = endpoints.kafka_bootstrap
    admin = AdminClient({"bootstrap.servers": kafka})
    with baseline_table(endpoints, workload) as name:
        admin.create_topics([NewTopic(name, 8, 1)])[name].result()
        yield {"kafka": kafka, "dsn": endpoints.postgres_dsn, "name": name, "rows": workload.rows}
        admin.delete_topics([name])[name].result()


def _batches(workload: Workload) -> Records:
    return ((message.device, message.payload) for message in workload.messages())


def _rows(workload: Workload) -> Records:
    for device, payload in _batches(workload):
        for change in msgspec.json.decode(payload)["rows"]:
            own = {"device": device, "seq": change["commit_seq"]}
            yield device, msgspec.json.encode(change["row"] | own)


def _produce(job: dict[str, str | int], records: Records) -> None:
    unbounded = {"queue.buffering.max.messages": 0, "enable.idempotence": True}
    producer = Producer({"bootstrap.servers": job["kafka"]} | unbounded)
    for key, value in records:
        producer.produce(str(job["name"]), value, key)
    producer.flush()


def _command(peer: str) -> list[str | Path]:
    """Install the peer's environment if it is not in the cache, and say how to run its sink."""
    folder = Path(__file__).parent / peer
    lock = folder / "requirements.lock"

    def install(place: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", place], check=True)
        pip = [str(place / "bin" / "python"), "-m", "pip", "install", "--quiet"]
        subprocess.run(
            [*pip, "--require-hashes", "--no-deps", "-r", lock], check=True, stdout=sys.stderr
        )

    environment = cached(peer, lock.read_text(), install, Console(stderr=True))
    return [environment / "bin" / "python", "-I", folder / "sink.py"]
