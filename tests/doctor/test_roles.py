"""All three roles on a Kafka that wants OAuth, compresses topics and creates them on demand."""

import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from tests.doctor.kafka_rig import CLIENT_SECRET, TOKEN_SECONDS
from tidegate.doctor import kafka as kafka_checks
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource
from tidegate.topics import kafka
from tidegate.topics.kafka import BACKLOG_CHANGELOG, DOWNLINK, INGRESS

# Their numbers in the attributes of a record batch.
CODECS = {"gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


@pytest.fixture
def running(rig):
    rig.run("migrate", "migrate").output()
    roles = {role: rig.run(role, f"run {role}") for role in ("api", "connector", "worker")}
    token = rig.run("token", "bootstrap-token").output().strip()
    rig.wait_for_roles(*roles.values())
    with ScratchSource(replace(rig.addresses, api_token=token)) as source:
        yield SimpleNamespace(source=source, **roles)


def codecs_on_disk(rig, topic):
    found = set()
    for segment in rig.data_dir.glob(f"kafka/data/{topic.name}-[0-9]/*.log"):
        data = segment.read_bytes()
        while len(data) > 22:
            found.add(data[22] & 7)
            data = data[12 + int.from_bytes(data[8:12]) :]
    return found


def test_every_codec_works_and_the_roles_outlive_their_tokens(rig, running, settings_from):
    source, ready_at = running.source, time.time()
    device = source.device(chained=True)
    for codec, number in CODECS.items():
        for topic in kafka.ALL:
            rig.configure(topic, "compression.type", codec)

        def written(codec=codec, number=number):
            # A table that waits for its review has an entry in the changelog.
            device.send(codec, [{"id": 1, "text": codec * 1000}])
            topics = (INGRESS, DOWNLINK, BACKLOG_CHANGELOG)
            return all(number in codecs_on_disk(rig, topic) for topic in topics)

        running.worker.wait_to(f"write and read {codec}", written)

    wait_until(lambda: time.time() > ready_at + TOKEN_SECONDS, "the first tokens did not expire")
    device.send("later", [{"id": 1}])
    source.lineage("later", staged_rows=1)
    assert running.worker.popen.poll() is None

    # The next worker reads the whole changelog before it is ready.
    running.worker.popen.terminate()
    assert running.worker.status() == 0
    successor = rig.run("worker-2", "run worker")
    rig.wait_for_roles(successor)
    for codec in CODECS:
        source.approve(codec)
        source.lineage(codec, staged_rows=0, status="active")
        assert [row["text"] for row in source.mirror(codec)] == [codec * 1000]
    for role in (running.connector, running.worker, successor):
        assert "UnsupportedCodec" not in role.log.text()
        assert CLIENT_SECRET not in role.log.text()

    # Kafka's clock shows in the records that this left.
    with pytest.MonkeyPatch.context() as patch:
        slow = SimpleNamespace(time=lambda: time.time() - 7200, sleep=time.sleep)
        patch.setattr(kafka_checks, "time", slow)
        findings = list(kafka_checks.check_kafka(settings_from(rig.variables())))
    assert [each for each in findings if "ahead of this machine" in each.problem]


def test_lost_topics_come_back_only_with_the_right_settings(rig, running):
    source, before = running.source, rig.topics()
    device = source.device(chained=True)
    device.send("first", [{"id": 1}])
    source.lineage("first", staged_rows=1)
    rig.delete(BACKLOG_CHANGELOG, DOWNLINK, *kafka.EVENTS)
    device.send("second", [{"id": 1}])
    assert running.worker.status() == 75
    rig.wait_for_roles(rig.run("worker-2", "run worker"))
    assert rig.topics() == before
    source.lineage("second", staged_rows=1)

    rig.configure(INGRESS, "cleanup.policy", "compact")
    running.connector.wait_to_say("stopping", "compaction is on")
    assert running.connector.status() == 2
    refused = rig.run("connector-2", "run connector")
    assert refused.status() == 2
    assert "cleanup.policy=delete" in refused.log.text()
