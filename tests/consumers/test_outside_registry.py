"""With `schema_registry_url`, records carry that registry's ids. The registry here is a mock."""

import base64
import io
import json
import threading
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro
import msgspec
import pytest

from tests.consumers.reading import consumer_at_end, records_of, stock_reader
from tidegate.db.connections import connect
from tidegate.errors import Unavailable
from tidegate.local.waiting import wait_until
from tidegate.row_events import records
from tidegate.row_events import store as row_topics
from tidegate.schemas.event_codec import decode_event
from tidegate.schemas.events import ReviewRejected
from tidegate.schemas.registry import latest_schemas
from tidegate.schemas.row_events import RowEventBatch
from tidegate.settings import Settings
from tidegate.topics.producer import OutboxProducer

FIRST_ID = 7000
EVENT = ReviewRejected(
    event_id="5d1c",
    occurred_at=datetime(2026, 1, 2, 3, 4, 5, 678901, UTC),
    source="outside-registry",
    source_table="t",
    review_id=1,
    schema_hash="ab",
    classification="breaking",
    action_version=2,
    actor="a test",
    reason=None,
)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        subject = self.path.removeprefix("/sr/subjects/").removesuffix("/versions")
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Basic {base64.b64encode(b'me:s3cr@t').decode()}":
            self.answer(401, {"error_code": 401, "message": "Unauthorized"})
        elif self.server.refusal:
            self.answer(*self.server.refusal)
        else:
            self.server.schemas[subject] = body["schema"]
            self.answer(200, {"id": FIRST_ID + list(self.server.schemas).index(subject)})

    def do_GET(self):
        route, _, number = self.path.partition("?")[0].rpartition("/")
        if route == "/sr/schemas/ids":
            self.answer(200, {"schema": [*self.server.schemas.values()][int(number) - FIRST_ID]})
        else:
            self.answer(404, {"error_code": 404, "message": "Not found"})

    def answer(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.schemas, server.refusal = {}, None
        server.url = f"http://me:s3cr%40t@127.0.0.1:{server.server_port}/sr"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def producer(stack, registry, monkeypatch):
    own = {"TIDEGATE_SCHEMA_REGISTRY_URL": registry.url}
    for name, value in (stack.endpoints.server_environment() | own).items():
        monkeypatch.setenv(name, value)
    made = OutboxProducer(Settings())
    made.prepare(EVENT.TYPE)
    return made


def test_an_event_waits_for_the_registry_and_is_then_read_through_it(stack, registry, producer):
    with closing(consumer_at_end(stack.endpoints.kafka_bootstrap)) as consumer:
        registry.refusal = 503, b"starting"
        with pytest.raises(Unavailable):
            producer.send_events(EVENT.TYPE, [EVENT])
        registry.refusal = None
        producer.send_events(EVENT.TYPE, [EVENT])
        (record,) = wait_until(lambda: records_of(consumer, EVENT.source), "no record came")

    assert registry.schemas == {each.subject: each.text for each in latest_schemas().values()}
    assert int.from_bytes(record.value()[1:5]) >= FIRST_ID
    assert stock_reader(registry.url)(record) == msgspec.structs.asdict(EVENT)
    assert decode_event(ReviewRejected, record.value(), record.headers()) == EVENT


def test_row_events_carry_that_registrys_id_too(source, registry, producer):
    source.set_policy(row_events=True)
    source.device().send("t", [{"id": 1}])
    source.approve("t")
    (event,) = source.row_events("t", 1)
    topic = source.row_topic("t")
    with (
        closing(consumer_at_end(source.endpoints.kafka_bootstrap)) as consumer,
        connect(source.endpoints.postgres_dsn, "test") as db,
    ):
        (schema,) = row_topics.schemas_of(db, topic)
        body = io.BytesIO()
        fastavro.schemaless_writer(body, json.loads(schema.text), event)
        # Its first byte is `before`, and its last `omitted`.
        batch = RowEventBatch(1, schema.id, [b"key"], [b"\0"], [b""], [body.getvalue()[1:-1]])

        def encode(batch, shape):
            form = row_topics.fields_of(db, schema), producer.registry_id(schema)
            return records.records_of(batch, *form, shape.max_record_bytes, tombstones=False).pairs

        producer.prepare(topic)
        producer.send_rows(topic, [batch], encode)
        record = wait_until(
            lambda: next((r for r in consumer.consume(99, 0.1) if r.topic() == topic), None), "none"
        )

    assert registry.schemas == {f"{topic}-value": schema.text}
    assert stock_reader(registry.url)(record) == event


@pytest.mark.parametrize(
    ("refusal", "said"),
    [
        ((409, {"message": "Schema being registered is incompatible"}), "409 for .* incompatible"),
        ((401, {"message": "Unauthorized"}), "401 for .*Unauthorized"),
        ((200, b"<html>Please log in</html>"), ""),
        ((200, {}), "id"),
        ((200, {"id": None}), ""),
    ],
)
def test_a_refusal_names_the_setting_and_not_its_password(registry, producer, refusal, said):
    registry.refusal = refusal
    with pytest.raises(Unavailable, match=f"TIDEGATE_SCHEMA_REGISTRY_URL.*{said}") as raised:
        producer.send_events(EVENT.TYPE, [EVENT])
    assert "s3cr" not in str(raised.value)
