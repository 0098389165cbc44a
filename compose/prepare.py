"""Gives the Compose stack its passwords and its certificate, before the broker and the roles start.

A stack that is open to devices never has a public password, even on volumes that began with one.
Usage: prepare.py PRIVATE_FOLDER SHARED_FOLDER. The rest comes from the environment in compose.yml.
"""

import json
import os
import re
import secrets
import subprocess
import sys
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote

import psycopg
from psycopg import sql

PUBLIC = {
    "POSTGRES_PASSWORD": "tidegate",
    "POSTGRES_ADMIN_PASSWORD": "postgres",
    "BROKER_PASSWORD": "tidegate",
}
VALID_DAYS = 30 * 365


def main(private: Path, shared: Path) -> None:
    state = private / "state.json"
    kept: dict[str, str] = json.loads(state.read_text()) if state.exists() else {}
    if kept.setdefault("format_version", "1") != "1":
        sys.exit(f"{state} was written by a later release of Tidegate")
    given = (os.environ[name].strip("[]") for name in ("DEVICE_ADDRESS", "AMQP_ADDRESS"))
    opened = [each for each in given if each and not ip_address(each).is_loopback]
    names = certificate_names(opened)
    if names != kept.get("names") or not (shared / "server.pem").exists():
        issue_certificate(private, shared, names)
    passwords = {name: choose_password(name, kept, is_open=bool(opened)) for name in PUBLIC}

    connection, works = connect_as_admin(kept)
    with connection:
        # Both passwords are stored first, so that the next run gets in wherever this one ends.
        write(state, json.dumps(kept | passwords | {"names": names, "earlier_admin": works}))
        roles = {"tidegate": "POSTGRES_PASSWORD", "postgres": "POSTGRES_ADMIN_PASSWORD"}
        for role, name in roles.items():
            change = sql.SQL("ALTER ROLE {} PASSWORD {}")
            connection.execute(change.format(sql.Identifier(role), passwords[name]))
    write_settings(private, shared, passwords)


def choose_password(name: str, kept: dict[str, str], *, is_open: bool) -> str:
    """Take the password in .env, or else the last one. A public one serves only a closed stack."""
    for password in (os.environ[name], kept.get(name)):
        if password and password not in PUBLIC.values():
            return password
    return secrets.token_hex(24) if is_open else os.environ[name] or PUBLIC[name]


def connect_as_admin(kept: dict[str, str]) -> tuple[psycopg.Connection, str]:
    """Connect with whichever password the superuser has now, and return that too."""
    name = "POSTGRES_ADMIN_PASSWORD"
    known = (kept.get(name), kept.get("earlier_admin"), os.environ[name], PUBLIC[name])
    for password in filter(None, known):
        try:
            return psycopg.connect(postgres_url("postgres", password)), password
        except psycopg.OperationalError as error:
            if "password authentication failed" not in str(error):
                raise
    sys.exit(f"Postgres refuses the superuser: set {name} in .env to its present password")


def postgres_url(role: str, password: str) -> str:
    return f"postgresql://{role}:{quote(password, safe='')}@{os.environ['POSTGRES_AT']}/tidegate"


def write_settings(private: Path, shared: Path, passwords: dict[str, str]) -> None:
    login = f"tidegate:{quote(passwords['BROKER_PASSWORD'], safe='')}"
    settings = {
        "postgres_dsn": postgres_url("tidegate", passwords["POSTGRES_PASSWORD"]),
        "mqtt_url": f"mqtt://{login}@{os.environ['MQTT_AT']}",
        "broker_admin_url": f"http://{login}@{os.environ['BROKER_ADMIN_AT']}",
    }
    write(shared / "tidegate.toml", "".join(f'{k} = "{url}"\n' for k, url in settings.items()))
    urls = settings | {
        "amqp_url": f"amqp://{login}@{os.environ['AMQP_AT']}/%2F",
        "postgres_admin_dsn": postgres_url("postgres", passwords["POSTGRES_ADMIN_PASSWORD"]),
    }
    write(private / "urls", "".join(f"TIDEGATE_{k.upper()}={url}\n" for k, url in urls.items()))
    # RabbitMQ loads this at each start, before it listens, so it also replaces an older password.
    user = {"name": "tidegate", "password": passwords["BROKER_PASSWORD"], "tags": ["administrator"]}
    rights = {"user": "tidegate", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
    definitions = {"vhosts": [{"name": "/"}], "users": [user], "permissions": [rights]}
    write(shared / "rabbitmq.json", json.dumps(definitions), for_broker=True)


def certificate_names(opened: list[str]) -> str:
    """Return the names by which devices reach this machine, as OpenSSL takes them."""
    hosts = os.environ["DEVICE_HOST"].replace(",", " ").split()
    addresses = [each for each in opened if not ip_address(each).is_unspecified]
    if opened and not (hosts or addresses):
        sys.exit("set DEVICE_HOST in .env to the name or address that devices connect to")
    names = []
    for host in dict.fromkeys([*hosts, *addresses, "localhost", "127.0.0.1"]):
        try:
            names.append(f"IP:{ip_address(host.strip('[]'))}")
        except ValueError:
            if not re.fullmatch(r"[A-Za-z0-9_*.-]+", host):
                sys.exit(f"DEVICE_HOST takes host names and addresses, and {host!r} is neither")
            names.append(f"DNS:{host}")
    return ",".join(names)


def issue_certificate(private: Path, shared: Path, names: str) -> None:
    """Sign a certificate with the stack's own authority, which is made once: devices trust it."""
    authority = private / "authority.pem"
    if not authority.exists():
        uses = ("basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")
        write(authority, key_and_certificate("Tidegate authority", uses))
    uses = (f"subjectAltName={names}", "extendedKeyUsage=serverAuth")
    server = key_and_certificate("Tidegate", uses, "-CA", str(authority))
    write(shared / "server.pem", server, for_broker=True)
    write(shared / "ca.pem", openssl("x509", "-in", str(authority)), for_broker=True)


def key_and_certificate(subject: str, extensions: tuple[str, ...], *signer: str) -> str:
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", "-")
    added = (word for extension in extensions for word in ("-addext", extension))
    fields = ("-subj", f"/CN={subject}", "-days", str(VALID_DAYS), *added)
    return openssl("req", "-x509", "-config", os.devnull, *key, *fields, *signer)


def openssl(*arguments: str) -> str:
    return subprocess.run(
        ["openssl", *arguments], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def write(path: Path, text: str, *, for_broker: bool = False) -> None:
    """Replace a file in one step. The broker runs as another user than Tidegate does."""
    new = path.with_suffix(".new")
    new.touch(0o600)
    new.chmod(0o644 if for_broker else 0o600)
    with new.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    new.replace(path)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
