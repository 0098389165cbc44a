"""What `tidegate up` does: start the servers, then the roles, and keep them all running."""

import os
import queue
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from rich.console import Console

from tidegate.access import store as tokens
from tidegate.db.connections import connect
from tidegate.local import kafka, postgres, rabbitmq
from tidegate.local.conda import fetch_environment
from tidegate.local.endpoints import FILE_NAME, Endpoints, write_endpoints
from tidegate.local.errors import StackError
from tidegate.local.folder import DataFolder, claim, down_marker
from tidegate.local.jars import fetch_jars, find_java
from tidegate.local.ports import HOST, is_free
from tidegate.local.process import TIDEGATE, Command, Supervised
from tidegate.local.readiness import SERVERS, is_ready, why_not_ready

SERVER_PORTS = ("postgres", "kafka", "kafka-controller", "mqtt", "mqtt-ws", "amqp", "broker-admin")
START_SECONDS = 240
STOP_SECONDS = 15
DEATHS_BEFORE_GIVING_UP = 3
# Left over from a real deployment, these would keep the roles from reaching the local servers.
FOR_OTHER_SERVERS = re.compile(
    r"TIDEGATE_(CONFIG|KAFKA_(SECURITY_PROTOCOL|SASL_.*|REPLICATION)|(KAFKA|MQTT)_.*_FILE)"
)


class Programs(NamedTuple):
    postgres: Path
    rabbitmq: Path
    java: Path
    jars: Path


def fetch_servers(console: Console) -> Programs:
    return Programs(
        fetch_environment("postgresql", console),
        fetch_environment("rabbitmq", console),
        find_java(console),
        fetch_jars(console),
    )


def role_parts(workers: int, connectors: int) -> list[str]:
    return [
        "api",
        *("connector" if n == 1 else f"connector-{n}" for n in range(1, connectors + 1)),
        *(f"worker-{n}" for n in range(1, workers + 1)),
    ]


class Stack:
    """The parts of one data folder. `running` makes one."""

    def __init__(self, folder: DataFolder, roles: list[str], console: Console) -> None:
        self._folder = folder
        self._roles = roles
        self._console = console
        self._parts: dict[str, Supervised] = {}
        self._changes: queue.SimpleQueue[tuple[str, str | None]] = queue.SimpleQueue()
        self.endpoints = endpoints_of(folder, roles)

    def start(self) -> None:
        for marker in self._folder.subfolder("down").iterdir():
            marker.unlink()
        self._check_ports()
        self._start_servers()
        if self._roles:
            self._start_roles()
        self._publish()

    def supervise(self) -> None:
        """Report deaths and keep `endpoints.json` current, until interrupted."""
        while True:
            part, death = self._changes.get()
            self._publish()
            if death:
                marker, log = down_marker(self._folder.path, part), self._parts[part].log.path
                plan = (
                    f"it stays down while {marker} exists" if marker.exists() else "restarting it"
                )
                self._console.print(f"{part} {death}; {plan}. Its log is {log}")

    def stop(self) -> None:
        """Stop every part. The roles go first, so that they can drain into running servers."""
        (self._folder.path / FILE_NAME).unlink(missing_ok=True)
        for names in (self._roles, SERVERS):
            parts = [self._parts[name] for name in names if name in self._parts]
            deadline = time.monotonic() + STOP_SECONDS
            for part in parts:
                part.stop()
            for part in parts:
                part.wait(deadline)

    def _check_ports(self) -> None:
        # The parts of an `up` that was killed a moment ago may still be on their way out.
        deadline = time.monotonic() + 2
        for name in (*SERVER_PORTS, *self._roles):
            while not is_free(port := self._folder.port(name)):
                if time.monotonic() > deadline:
                    raise StackError(
                        f"port {port}, kept for {name}, is taken by another program. "
                        f'Stop that, or change "{name}" under "ports" in {self._folder.kept_file}'
                    )
                time.sleep(0.05)

    def _start_servers(self) -> None:
        folder, console = self._folder, self._console
        programs = fetch_servers(console)
        console.print("Starting RabbitMQ, Kafka and PostgreSQL")
        self._launch("broker", rabbitmq.prepare(folder, programs.rabbitmq))
        self._launch("kafka", kafka.prepare(folder, programs.java, programs.jars))
        self._launch("postgres", postgres.prepare(folder, programs.postgres))
        self._wait_for(SERVERS)

    def _start_roles(self) -> None:
        self._console.print(f"Starting {', '.join(self._roles)}")
        environment = {k: v for k, v in os.environ.items() if not FOR_OTHER_SERVERS.fullmatch(k)}
        environment |= self.endpoints.server_environment() | {"PYTHONUNBUFFERED": "1"}
        # It creates the topics, so it needs the roles' settings too.
        migration = environment | self._folder.extra_environment("migrate")
        Command([*TIDEGATE, "migrate"], migration).run("migrate", self._folder.log("migrate"))
        self.endpoints = replace(self.endpoints, api_token=self._api_token())
        for part in self._roles:
            role = part.partition("-")[0]
            listener = "TIDEGATE_API" if role == "api" else "TIDEGATE_MONITOR"
            address = {f"{listener}_HOST": HOST, f"{listener}_PORT": str(self._folder.port(part))}
            if role == "api":
                address["TIDEGATE_API_MONITOR_PORT"] = str(self._folder.port("api-monitor"))
            own = address | self._folder.extra_environment(part)
            self._launch(part, Command([*TIDEGATE, "run", role], environment | own))
        self._wait_for(self._roles)

    def _api_token(self) -> str:
        """The token kept in the folder, or a new one if the database does not take that."""
        kept = self._folder.kept
        with connect(self.endpoints.postgres_dsn, "up") as connection:
            if not (kept.api_token and tokens.authenticate(connection, kept.api_token)):
                kept.api_token = tokens.create_token(connection, "up", scope="manage")
                self._folder.save()
        return kept.api_token

    def _launch(self, name: str, command: Command) -> None:
        self._parts[name] = Supervised(
            command,
            self._folder.log(name),
            lambda death: self._changes.put((name, death)),
            down_marker(self._folder.path, name),
        )

    def _wait_for(self, names: Iterable[str]) -> None:
        deadline = time.monotonic() + START_SECONDS
        waiting = list(names)
        while waiting := [name for name in waiting if not is_ready(name, self.endpoints)]:
            for name, part in self._parts.items():
                if part.deaths >= DEATHS_BEFORE_GIVING_UP:
                    raise StackError(f"{name} does not stay up. {part.log.ending()}")
            if time.monotonic() > deadline:
                late, cause = waiting[0], why_not_ready(waiting[0], self.endpoints)
                ending = self._parts[late].log.ending()
                raise StackError(f"{late} is not ready in {START_SECONDS} s: {cause}. {ending}")
            time.sleep(0.2)

    def _publish(self) -> None:
        pids = {name: pid for name, part in self._parts.items() if (pid := part.pid)}
        self.endpoints = replace(self.endpoints, pids=pids)
        write_endpoints(self._folder.path, self.endpoints)


@contextmanager
def running(data_dir: Path, roles: list[str], console: Console) -> Iterator[Stack]:
    """A ready stack of the servers and these roles, all stopped again on the way out."""
    try:
        with claim(data_dir) as folder:
            (folder.path / FILE_NAME).unlink(missing_ok=True)
            stack = Stack(folder, roles, console)
            try:
                stack.start()
                yield stack
            finally:
                stack.stop()
    except OSError as error:
        raise StackError(f"cannot run the stack in {data_dir}: {error}") from None


def endpoints_of(folder: DataFolder, roles: list[str]) -> Endpoints:
    """Where the folder's parts listen, or will once they run."""

    def at(port: str) -> str:
        return f"{HOST}:{folder.port(port)}"

    broker = f"{rabbitmq.USER}:{folder.kept.broker_password}"
    database = f"{postgres.ROLE}:{folder.kept.postgres_password}"
    admin = f"{postgres.ADMIN}:{folder.kept.postgres_admin_password}"
    return Endpoints(
        api_url=f"http://{at('api')}" if "api" in roles else "",
        mqtt_url=f"mqtt://{broker}@{at('mqtt')}",
        mqtt_ws_url=f"ws://{at('mqtt-ws')}/ws",
        amqp_url=f"amqp://{broker}@{at('amqp')}/%2F",
        broker_admin_url=f"http://{broker}@{at('broker-admin')}",
        kafka_bootstrap=at("kafka"),
        postgres_dsn=f"postgresql://{database}@{at('postgres')}/{postgres.ROLE}",
        postgres_admin_dsn=f"postgresql://{admin}@{at('postgres')}/{postgres.ROLE}",
        monitor_urls={
            part: f"http://{at('api-monitor' if part == 'api' else part)}" for part in roles
        },
        supervisor_pid=os.getpid(),
    )
