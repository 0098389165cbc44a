"""Programs from conda-forge, installed from the file names and hashes in `conda.lock`.

`python -m tidegate.local.conda` prints a new lock for `SPECS`.
"""

import asyncio
import tempfile
from importlib.resources import files
from pathlib import Path

import rattler
from rich.console import Console

from tidegate.local.cache import cached
from tidegate.local.errors import StackError

SPECS = {
    "postgresql": ["postgresql=18.6"],
    "rabbitmq": ["rabbitmq-server=4.2.5"],
    "java": ["openjdk=21.0.10", "maven=3.9.16"],
    # `tidegate up` needs none of the rest. Tests do.
    "mosquitto": ["mosquitto=2.0.20"],
    "prometheus": ["prometheus=2.34.0"],
    "docker-compose": ["docker-compose=5.5.1"],
    "python39": ["python=3.9.23"],
}
CHANNEL = "conda-forge"
LOCKED_PLATFORM = "linux-64"


def fetch_environment(name: str, console: Console) -> Path:
    """Return the prefix of one of `SPECS`, installing it on first use."""
    locked = _locked(name) if str(rattler.Subdir.current()) == LOCKED_PLATFORM else None

    async def install(prefix: Path) -> None:
        records = locked or await _solve(name)
        size = sum(record.size or 0 for record in records) / 1e6
        console.print(f"Fetching {' and '.join(SPECS[name])} from {CHANNEL} ({size:.0f} MB, once)")
        # After one download fails the others still write here, and the clean-up must not hide why.
        with tempfile.TemporaryDirectory(dir=prefix, ignore_cleanup_errors=True) as downloads:
            await rattler.install(
                records, prefix, cache_dir=Path(downloads), show_progress=console.is_terminal
            )

    def fill(prefix: Path) -> None:
        try:
            asyncio.run(install(prefix))
        except Exception as error:  # py-rattler's errors share no base class.
            # It gives a long chain, of which the ends say what failed and why.
            first, *causes = (" ".join(text.split()) for text in str(error).split("Caused by:"))
            cause = ": ".join([first, *causes[-1:]])
            raise StackError(f"could not fetch {name} from {CHANNEL}: {cause}") from None

    pins = [record.file_name for record in locked] if locked else SPECS[name]
    return cached(name, " ".join(pins), fill, console)


def fetch_program(environment: str, program: str) -> Path:
    """The path of a program in one of `SPECS`, such as `("postgresql", "pg_dump")`."""
    prefix = fetch_environment(environment, Console(stderr=True))
    for folder in ("bin", "sbin"):
        if (prefix / folder / program).exists():
            return prefix / folder / program
    raise StackError(f"{environment} has no program {program}")


def _locked(name: str) -> list[rattler.RepoDataRecord]:
    base_url = rattler.Channel(CHANNEL).base_url
    records = []
    for line in files(__package__).joinpath("conda.lock").read_text().splitlines():
        if not line.startswith(f"{name} "):
            continue
        _, path, size, sha256 = line.split()
        subdir, file_name = path.split("/")
        stem = file_name.removesuffix(".conda").removesuffix(".tar.bz2")
        package, version, build = stem.rsplit("-", 2)
        record = rattler.PackageRecord(
            package,
            version,
            rattler.BuildString(build),
            0,
            subdir,
            sha256=bytes.fromhex(sha256),
            size=int(size),
        )
        records.append(rattler.RepoDataRecord(record, file_name, base_url + path, base_url))
    return records


async def _solve(name: str) -> list[rattler.RepoDataRecord]:
    return await rattler.solve(
        [CHANNEL], SPECS[name], virtual_packages=rattler.VirtualPackage.detect()
    )


def _print_lock() -> None:
    print("# format 1: environment, package, bytes, SHA-256. `make lock` writes this file.")
    for name in SPECS:
        for record in sorted(asyncio.run(_solve(name)), key=lambda record: record.file_name):
            assert record.sha256 is not None
            print(name, f"{record.subdir}/{record.file_name}", record.size, record.sha256.hex())


if __name__ == "__main__":
    _print_lock()
