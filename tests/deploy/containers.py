"""The services of compose/compose.yml, run as processes with that file's commands and settings.

What stands in for Docker: free loopback ports for the network, a folder for each container, and
the local stack's programs for the images. The servers get nothing else from the local stack.
"""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path

import yaml
from rich.console import Console

from tests.deploy.roles import PATH, Process, program
from tidegate.local import kafka, postgres, rabbitmq
from tidegate.local.conda import fetch_program
from tidegate.local.folder import part_log
from tidegate.local.ports import HOST, free_port
from tidegate.local.stack import fetch_servers

CHECKOUT = Path(__file__).parents[2]
CLUSTER_ID = "dGlkZWdhdGUtY29tcG9zZQ"
SHARED_VOLUMES = ("private", "secrets")
OWN_HOSTS = ("", "localhost", "0.0.0.0", HOST)
ADDRESS = re.compile(
    r"(?P<host>127\.0\.0\.1|0\.0\.0\.0|[a-z]*)(?P<colon>:|(?<=localhost)/)(?P<port>\d{4,5})\b"
)


def compose_services(**variables):
    """The services as Compose itself understands the file."""
    compose = fetch_program("docker-compose", "docker-compose")
    arguments = ["--env-file=/dev/null", "--profile=tests", "config", "--format=json"]
    result = subprocess.run(
        [compose, *arguments], cwd=CHECKOUT / "compose", env=variables, capture_output=True
    )
    assert (result.returncode, result.stderr) == (0, b"")
    return json.loads(result.stdout.replace(b"$$", b"$"))["services"]


class Containers:
    """A container is named as its service, with `-2` and so on for further replicas."""

    def __init__(self, services, folder, exits):
        self.services, self._folder, self._exits = services, folder, exits
        self.processes, self._ports = {}, {}
        self._programs = fetch_servers(Console())
        (folder / "logs").mkdir()

    def up(self, *only):
        """Start what `docker compose up` would, each after what it depends on is healthy."""
        wanted = only or [name for name, each in self.services.items() if "profiles" not in each]
        order = TopologicalSorter(
            {name: self.services[name].get("depends_on", ()) for name in wanted}
        )
        order.prepare()
        while wave := order.get_ready():
            # Postgres last, since its start waits for its own set-up.
            services = sorted(wave, key=lambda service: service == "postgres")
            names = [name for service in services for name in self.replicas(service)]
            for name in names:
                if name not in self.processes or self.processes[name].popen.poll() is not None:
                    self.start(name)
            for name in names:
                self._wait_healthy(name)
            order.done(*wave)

    def start(self, name, **more):
        service, home = self._service(name), self._folder / name
        home.mkdir(exist_ok=True)
        environment = {k: self._local(name, v) for k, v in service.get("environment", {}).items()}
        if "image" in service:
            return getattr(self, f"_start_{name}")(home, environment)
        for variable, value in environment.items():
            if re.fullmatch("TIDEGATE_.*_HOST", variable):
                assert value == "0.0.0.0"
                environment[variable] = HOST
            elif re.fullmatch("TIDEGATE_.*_PORT", variable):
                environment[variable] = str(self.port(name, value))
        cwd = CHECKOUT if service["build"]["target"] == "tests" else home
        command = [self._local(name, word) for word in service["command"]]
        return self._spawn(name, program(command, environment | more, cwd))

    def stop(self, *names):
        for name in names:
            self.processes.pop(name).__exit__()

    def volume(self, name):
        """The folder that stands for a named volume."""
        (folder := self._folder / f"volume-{name}").mkdir(exist_ok=True)
        return folder

    def replicas(self, service):
        count = self.services[service].get("deploy", {}).get("replicas", 1)
        return [service, *(f"{service}-{number}" for number in range(2, count + 1))]

    def port(self, name, inside):
        """The port that stands for this one of this container."""
        assert name.partition("-")[0] in self.services
        if (key := (name, int(inside))) not in self._ports:
            self._ports[key] = free_port()
        return self._ports[key]

    def _service(self, name):
        return self.services[name.partition("-")[0]]

    def _local(self, name, text):
        """`text` with each address and mounted path changed to the one that stands for it."""
        for mount in self._service(name).get("volumes", ()):
            if mount["type"] == "bind":
                text = text.replace(mount["target"], mount["source"])
            elif mount["source"] in SHARED_VOLUMES:
                path = re.compile(rf"(?<![\w/.-]){mount['target']}\b")
                text = path.sub(str(self.volume(mount["source"])), text)

        def moved(address):
            container = name if address["host"] in OWN_HOSTS else address["host"]
            return f"{HOST}{address['colon']}{self.port(container, address['port'])}"

        return ADDRESS.sub(moved, text)

    def _mounted(self, name, target):
        (volume,) = (v for v in self.services[name]["volumes"] if v["target"].startswith(target))
        return Path(volume["source"])

    def _wait_healthy(self, name):
        check, process = self._service(name)["healthcheck"], self.processes[name]
        if check.get("disable"):
            process.output()
            return
        _, *words = (self._local(name, word) for word in check["test"])
        path = {"PATH": f"{PATH}:{self._programs.postgres}/bin"}
        if words[0] == "wget":  # The image has it, and this machine may not.
            words = ["python", "-c", f"import urllib.request as r; r.urlopen({words[-1]!r})"]
        process.wait_to(
            "pass its health check",
            lambda: subprocess.run(words, env=path, capture_output=True).returncode == 0,
        )

    def _start_postgres(self, home, environment):
        prefix, log = self._programs.postgres, part_log(self._folder, "initdb")
        postgres.hand_over(home)
        options = ["--username=postgres", "--auth-host=scram-sha-256", "--encoding=UTF8"]
        postgres.command(prefix, home, "initdb", *options, "--no-sync").run("initdb", log)
        password = f"ALTER ROLE postgres PASSWORD '{environment['POSTGRES_PASSWORD']}'\n"
        alone = postgres.command(prefix, home, "postgres", "--single", "template1")
        alone.run("set a password", log, password)

        port = self.port("postgres", 5432)
        listen = [f"--listen_addresses={HOST}", f"--port={port}", "--unix_socket_directories="]
        command = postgres.command(prefix, home, *self.services["postgres"]["command"], *listen)
        self._spawn("postgres", command)
        self._wait_healthy("postgres")
        admin = f"postgresql://postgres:{environment['POSTGRES_PASSWORD']}@{HOST}:{port}"
        script = self._mounted("postgres", "/docker-entrypoint-initdb.d/")
        psql = [prefix / "bin/psql", admin, "--set=ON_ERROR_STOP=1", f"--file={script}"]
        self._spawn("psql", program(psql, environment)).output()

    def _start_kafka(self, home, environment):
        assert self._mounted("kafka", environment["KAFKA_LOG_DIRS"])
        lines = [
            f"{name.removeprefix('KAFKA_').lower().replace('_', '.')}={value}\n"
            for name, value in (environment | {"KAFKA_LOG_DIRS": "data"}).items()
        ]
        (home / "server.properties").write_text("".join(lines))
        (home / "tmp").mkdir()
        programs, log = self._programs, part_log(self._folder, "kafka-format")
        self._spawn("kafka", kafka.node(home, CLUSTER_ID, programs.java, programs.jars, log))

    def _start_rabbitmq(self, home, environment):
        (home / "conf.d").mkdir(exist_ok=True)
        for mount in self.services["rabbitmq"]["volumes"]:
            if (target := Path(mount["target"])).parent.name == "conf.d":
                text = self._local("rabbitmq", Path(mount["source"]).read_text())
                (home / "conf.d" / target.name).write_text(text)
        shutil.copy(self._mounted("rabbitmq", "/etc/rabbitmq/enabled_plugins"), home)
        (home / "rabbitmq.conf").write_text(
            f"listeners.tcp.default = {HOST}:{self.port('rabbitmq', 5672)}\n"
            f"mqtt.listeners.tcp.default = {HOST}:{self.port('rabbitmq', 1883)}\n"
            f"management.tcp.ip = {HOST}\n"
            f"management.tcp.port = {self.port('rabbitmq', 15672)}\n"
            "log.console = true\n"
        )
        command = rabbitmq.node(home, self._programs.rabbitmq, self.port("rabbitmq", 4369))
        self._spawn("rabbitmq", replace(command, environment=command.environment | environment))

    def _start_prometheus(self, home, environment):
        config = yaml.safe_load(self._mounted("prometheus", "/etc/prometheus/prom").read_text())
        for job in config["scrape_configs"]:
            (lookup,) = job.pop("dns_sd_configs")
            names = [name for service in lookup["names"] for name in self.replicas(service)]
            targets = [f"{HOST}:{self.port(name, lookup['port'])}" for name in names]
            job["static_configs"] = [{"targets": targets}]
        (home / "prometheus.yml").write_text(yaml.safe_dump(config))
        for rules in config["rule_files"]:
            shutil.copy(self._mounted("prometheus", f"/etc/prometheus/{rules}"), home / rules)
        listen = f"--web.listen-address={HOST}:{self.port('prometheus', 9090)}"
        arguments = [fetch_program("prometheus", "prometheus"), listen]
        self._spawn("prometheus", program(arguments, environment, home))

    def _spawn(self, name, command):
        self.processes[name] = self._exits.enter_context(Process(self._folder, name, command))
        return self.processes[name]
