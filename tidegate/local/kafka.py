"""Apache Kafka as one KRaft node that is both broker and controller."""

import base64
import uuid
from pathlib import Path

from tidegate.local.folder import DataFolder, write_private
from tidegate.local.logs import Log
from tidegate.local.ports import HOST
from tidegate.local.process import Command

CONFIG = """\
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
listeners={listeners}
log.dirs=data
auto.create.topics.enable=false
offsets.topic.num.partitions=4
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
# After a kill, the node waits this long for its former self's session to end.
broker.session.timeout.ms=5000
broker.heartbeat.interval.ms=500
# The only node has nobody to hand its partitions to.
controlled.shutdown.enable=false
num.network.threads=2
num.io.threads=4
log.cleaner.dedupe.buffer.size=16777216
"""

JVM_OPTIONS = (
    "-Xms128m",
    "-Xmx768m",
    # The quickest start and the fewest threads. Kafka is not what limits a stack this small.
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Djava.io.tmpdir=tmp",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.coordinator.group.GroupMetadataManager=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
    "-Dorg.slf4j.simpleLogger.showThreadName=false",
)


def prepare(folder: DataFolder, java: Path, jars: Path) -> Command:
    """Write Kafka's configuration, format its storage if that is new, and say how to run it."""
    home = folder.subfolder("kafka")
    # The compression libraries unpack themselves here at each start, and a kill leaves them.
    for leftover in folder.subfolder("kafka/tmp").iterdir():
        leftover.unlink()

    controller = f"{HOST}:{folder.port('kafka-controller')}"
    listeners = f"PLAINTEXT://{HOST}:{folder.port('kafka')},CONTROLLER://{controller}"
    write_private(
        home / "server.properties",
        CONFIG.format(controller=controller, listeners=listeners)
        + folder.extra_config("kafka.properties").replace("${listeners}", listeners),
    )
    cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
    return node(home, cluster_id, java, jars, folder.log("kafka"))


def node(home: Path, cluster_id: str, java: Path, jars: Path, log: Log) -> Command:
    """How to run the node that `home/server.properties` describes, formatting it if it is new."""

    def command(*arguments: str) -> Command:
        return Command(
            [java, *JVM_OPTIONS, "-cp", jars / "*", *arguments], {"LC_ALL": "C.UTF-8"}, home
        )

    if not (home / "data/meta.properties").exists():
        command(
            "kafka.tools.StorageTool",
            "format",
            "--config=server.properties",
            f"--cluster-id={cluster_id}",
        ).run("format Kafka's storage", log)
    return command("kafka.Kafka", "server.properties")
