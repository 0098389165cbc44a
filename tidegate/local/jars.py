"""Kafka's jars, fetched by Maven from `pom.xml` and checked against `jars.lock`.

`python -m tidegate.local.jars` prints a new lock for the pom, or for the one that it is given.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from rich.console import Console

from tidegate.local.cache import cached
from tidegate.local.conda import fetch_environment
from tidegate.local.errors import StackError

OLDEST_JAVA = 17
COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"


def find_java(console: Console) -> Path:
    """The `java` on PATH if Kafka can run on it, otherwise conda-forge's."""
    if java := shutil.which("java"):
        banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
        version = re.search(r'version "(\d+)', banner)
        if version and int(version[1]) >= OLDEST_JAVA:
            return Path(java)
    return fetch_environment("java", console) / "lib/jvm/bin/java"


def fetch_jars(console: Console) -> Path:
    """Return a folder of Kafka's jars, fetching them on first use."""
    pom, lock = (files(__package__).joinpath(name).read_text() for name in ("pom.xml", "jars.lock"))
    return fetch_pinned("Kafka", pom, lock, console)


def fetch_pinned(name: str, pom: str, lock: str, console: Console) -> Path:
    """Return a folder of the jars that a pom needs, each with the hash that the lock has."""
    expected = {line for line in lock.splitlines() if not line.startswith("#")}

    def fill(folder: Path) -> None:
        _run_maven(name, pom, folder, console)
        if odd := {line.split()[0] for line in expected ^ set(_hashes(folder))}:
            raise StackError(
                f"could not fetch {name}: {', '.join(sorted(odd))} did not match the pinned hashes"
            )

    return cached(name.lower(), lock, fill, console)


def _run_maven(name: str, pom: str, folder: Path, console: Console) -> None:
    environment = dict(os.environ)
    maven = shutil.which("mvn")
    if not maven:
        prefix = fetch_environment("java", console)
        maven = str(prefix / "bin/mvn")
        environment["JAVA_HOME"] = str(prefix / "lib/jvm")
    (folder / "pom.xml").write_text(pom)
    console.print(f"Fetching {name} with Maven (once)")
    errors = []
    with (
        console.status("Maven is starting") as status,
        subprocess.Popen(
            [maven, "--batch-mode", COPY_GOAL, "-DoutputDirectory=."],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process,
    ):
        line = ""
        for line in process.stdout or ():
            if download := re.search(r"Downloading from .*/([\w.-]+)$", line):
                status.update(download[1])
            elif "[ERROR]" in line:
                errors.append(line.partition("[ERROR]")[2])
    if process.returncode:
        raise StackError(f"could not fetch {name} with Maven: {(errors or [line])[0].strip()}")


def _hashes(folder: Path) -> list[str]:
    return [
        f"{jar.name} {hashlib.sha256(jar.read_bytes()).hexdigest()}"
        for jar in sorted(folder.glob("*.jar"))
    ]


def _print_lock(pom: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _run_maven("Kafka", pom, Path(folder), Console(stderr=True))
        print("# format 1: jar, SHA-256. `make lock` writes this file.")
        print(*_hashes(Path(folder)), sep="\n")


if __name__ == "__main__":
    _print_lock((Path(sys.argv[1]) if sys.argv[1:] else files(__package__) / "pom.xml").read_text())
