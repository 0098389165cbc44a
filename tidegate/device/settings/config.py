"""The agent's settings, from a TOML file and the command line."""

from __future__ import annotations

import difflib
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable
from urllib.parse import urlsplit

from tidegate.wire.hosts import is_loopback
from tidegate.wire.releases import MAX_TABLES, is_reserved
from tidegate.wire.settings import DEFAULTS, TABLE_PACING

from ..errors import DeviceError
from .account import Account
from .enrolment import TOKEN_VARIABLE, Enrolment, checked_name, host_name, source_of, stored_account
from .selection import Rules, TableRule

FORMAT_VERSION = 1
PASSWORD_VARIABLE = "TIDEGATE_DEVICE_PASSWORD"

_ROOT = re.compile(r"[A-Za-z0-9_-]{1,63}/[A-Za-z0-9_-]{1,63}")
_PORTS = {"mqtt": 1883, "tcp": 1883, "mqtts": 8883, "ssl": 8883, "ws": 80, "wss": 443}


@dataclass(frozen=True)
class Config:
    """The settings for capture and sending."""

    db: Path
    state: Path
    rules: Rules = field(default_factory=Rules)
    flush_interval: float = DEFAULTS["flush_interval"]
    rescan_interval: float = DEFAULTS["rescan_interval"]
    local_retention_bytes: int = 256 * 2**20
    journal_rows: int = 300_000
    journal_bytes: int = 64 * 2**20
    status_interval: float = DEFAULTS["status_interval"]
    wire_format: str = "compact"
    monthly_bytes: int | None = None
    max_bytes_per_second: int | None = None
    receive_tables: Sequence[str] = ()
    receive_db: Path | None = None
    receive_cascade: bool = False
    # The columns that the cloud's reviews leave out, by table and `schema_hash`.
    left_out: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Broker:
    """Where to connect, and as whom."""

    host: str
    port: int
    tls: bool
    root: str
    username: str
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    # With it, MQTT goes over WebSockets.
    websocket_path: str | None = None
    proxy: str | None = field(default=None, repr=False)
    # While this is set, there is no account yet.
    enrolment: Enrolment | None = None
    # The account that the unit has enrolled for. It has the password.
    account: Account | None = None


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != "" and "\0" not in value


_Kind = tuple[str, Callable[[Any], bool]]
_TEXT: _Kind = ("a string that is not empty", _is_text)
_PATH: _Kind = ("a path", _is_text)
_NAMES: _Kind = ("a list of names", lambda v: isinstance(v, list) and all(map(_is_text, v)))
_SWITCH: _Kind = ("true or false", lambda v: isinstance(v, bool))
_COUNT: _Kind = ("a whole number above 0", lambda v: type(v) is int and 0 < v < 2**62)
_SECONDS: _Kind = ("seconds, above 0", lambda v: type(v) in (int, float) and 0 < v < math.inf)

_TUNING = {
    "flush_interval": _SECONDS,
    "rescan_interval": _SECONDS,
    "local_retention_bytes": _COUNT,
    "journal_rows": _COUNT,
    "journal_bytes": _COUNT,
    "monthly_bytes": _COUNT,
    "max_bytes_per_second": _COUNT,
    "status_interval": (
        "seconds, from 1 to 86400",
        lambda v: type(v) in (int, float) and 1 <= v <= 86_400,
    ),
    "wire_format": ("compact or json", lambda v: v in ("compact", "json")),
    "receive_tables": (
        f"a list of up to {MAX_TABLES} of the application's tables, by name and not by pattern",
        lambda v: (
            isinstance(v, list)
            and len(v) <= MAX_TABLES
            and all(_is_text(n) and len(n) <= 63 and "*" not in n and not is_reserved(n) for n in v)
        ),
    ),
    "receive_cascade": _SWITCH,
}
SETTINGS: dict[str, _Kind] = {
    "format_version": (str(FORMAT_VERSION), lambda v: type(v) is int and v == FORMAT_VERSION),
    **dict.fromkeys(("db", "state", "password_file", "ca_file", "cert_file", "key_file"), _PATH),
    **dict.fromkeys(("mqtt_url", "proxy", "root", "username"), _TEXT),
    **dict.fromkeys(("enrol_url", "name"), _TEXT),
    **dict.fromkeys(("enrol_token_file", "name_file", "credentials_file"), _PATH),
    **dict.fromkeys(("include_tables", "exclude_tables"), _NAMES),
    "receive_db": _PATH,
    **_TUNING,
    "tables": ("sections such as [tables.readings]", lambda v: isinstance(v, dict)),
}
CONNECTION_SETTINGS = (
    *("mqtt_url", "proxy", "ca_file", "cert_file", "key_file", "root", "username", "password_file"),
    *("enrol_url", "name", "name_file", "credentials_file", "state"),
)
_TABLE_SETTINGS: dict[str, _Kind] = {
    "include_columns": _NAMES,
    "exclude_columns": _NAMES,
    "keep_history": _SWITCH,
    "every_change": _SWITCH,
    "renamed_from": _TEXT,
    "flush_interval": _SECONDS,
    "priority": ("urgent, normal or low", lambda v: v in ("urgent", "normal", "low")),
}

CLOUD_SETTINGS = {name: SETTINGS[name] for name in (*DEFAULTS, "exclude_tables")}
CLOUD_TABLE_SETTINGS = {name: _TABLE_SETTINGS[name] for name in (*TABLE_PACING, "exclude_columns")}


class AgentSettings:
    """The validated settings from the config file and the flags.

    Flags win over the file, but exclusions from both apply.
    """

    def __init__(
        self, file: Path | None, flags: Mapping[str, Any], table_rules: Iterable[TableRule] = ()
    ) -> None:
        _check(flags, SETTINGS, "the command line")
        self._values = _read(file) if file else {}
        excluded = [*self._values.get("exclude_tables", ()), *flags.get("exclude_tables", ())]
        self._values.update(flags)
        sections = self._values.get("tables", {})
        self.rules = Rules(
            self._values.get("include_tables"),
            excluded,
            [*(TableRule(name, **section) for name, section in sections.items()), *table_rules],
            () if self._receive_db() else self._values.get("receive_tables", ()),
        )

    @classmethod
    def for_connection(cls, file: Path | None, flags: Mapping[str, Any]) -> AgentSettings:
        """Read only the settings that lead to the broker, whatever else is wrong with the file."""
        settings, found = cls(None, flags), {}
        if file and os.access(file, os.R_OK):
            for line in reversed(file.read_text("utf-8-sig", "replace").split("\n")):
                with suppress(ValueError, RecursionError):
                    found.update(_parse_toml(line))
            found = {name: found[name] for name in CONNECTION_SETTINGS if name in found}
            _check(found, SETTINGS, str(file))
            settings._values = {**_resolve_paths(file, found), **flags}
        return settings

    @property
    def journal_bytes(self) -> int:
        return int(self._values.get("journal_bytes", Config.journal_bytes))

    def path(self, name: str) -> Path:
        return Path(self._required(name))

    def optional_path(self, name: str) -> Path | None:
        return self.path(name) if name in self._values else None

    def config(self) -> Config:
        db, state = self.path("db"), self.path("state")
        if str(state.resolve()) in (
            f"{db.resolve()}{end}" for end in ("", "-wal", "-shm", "-journal")
        ):
            raise DeviceError("the state file must not be the application's database")
        tuning = {name: self._values[name] for name in _TUNING if name in self._values}
        if (other := self._receive_db()) and str(other.resolve()) in (
            f"{state.resolve()}{end}" for end in ("", ".received")
        ):
            raise DeviceError("receive_db must not be one of the agent's own files")
        return Config(db, state, self.rules, receive_db=other, **tuning)

    def _receive_db(self) -> Path | None:
        """Return the file for received tables, unless that is the application's database."""
        other, db = self.optional_path("receive_db"), self.optional_path("db")
        return None if other and db and other.resolve() == db.resolve() else other

    def broker(self) -> Broker:
        try:
            url = urlsplit(self._required("mqtt_url"))
            host, port = url.hostname, url.port or _PORTS[url.scheme]
        except (ValueError, KeyError):
            host = None
        if not host or url.scheme not in _PORTS:
            raise DeviceError(
                "mqtt_url must be mqtt://HOST[:PORT] or mqtts://HOST[:PORT],"
                " or ws:// or wss:// with a path"
            )
        if "@" in url.netloc:
            raise DeviceError(f"mqtt_url takes no account: use username and {PASSWORD_VARIABLE}")
        tls, enrol_url = url.scheme in ("mqtts", "ssl", "wss"), self._enrol_url()
        ca, cert, key = map(self.optional_path, ("ca_file", "cert_file", "key_file"))
        if (ca or cert or key) and not (tls or (enrol_url or "").startswith("https")):
            raise DeviceError("ca_file, cert_file and key_file need an mqtts:// URL, or wss://")
        if key and not cert:
            raise DeviceError("key_file needs cert_file")
        path = (url.path or "/ws") if url.scheme in ("ws", "wss") else None
        broker = Broker(host, port, tls, "", "", None, ca, cert, key, path, self._proxy())
        return self._with_enrolment(broker, enrol_url) if enrol_url else self._with_account(broker)

    def _with_account(self, broker: Broker) -> Broker:
        root = self._required("root")
        if not _ROOT.fullmatch(root):
            raise DeviceError(f"root must be SOURCE/DEVICE, each of A-Za-z0-9_-, not {root!r}")
        username = self._required("username")
        password = self._secret("password_file", "password", PASSWORD_VARIABLE)
        return replace(broker, root=root, username=username, password=password)

    def _with_enrolment(self, broker: Broker, url: str) -> Broker:
        """Use the stored account, unless a setting gives the unit another name.

        A host name can change by itself, so it only names a unit that has no account.
        """
        file = self.optional_path("credentials_file") or Path(f"{self.path('state')}.credentials")
        if stored := stored_account(file, name := self._given_name()):
            saved, account = stored[1], Account(url, *stored)
            return replace(broker, root=saved.root, username=saved.username or "", account=account)
        if not (token := self._secret("enrol_token_file", "enrolment token", TOKEN_VARIABLE)):
            lack = f"{file} has no whole account" if file.exists() else "there is no account yet"
            raise DeviceError(f"{lack}: to enrol, set enrol_token_file or {TOKEN_VARIABLE}")
        root = f"{source_of(token.strip())}/{name or host_name()}"
        return replace(broker, root=root, enrolment=Enrolment(url, token.strip(), file))

    def _enrol_url(self) -> str | None:
        given = self._values.keys()
        if "enrol_url" not in given:
            if unused := given & {"enrol_token_file", "name", "name_file", "credentials_file"}:
                raise DeviceError(f"{min(unused)} is for enrolment, and needs enrol_url")
            return None
        if unused := given & {"root", "username", "password_file"}:
            raise DeviceError(f"{min(unused)} does not go with enrol_url, which gets an account")
        with suppress(ValueError):
            url = urlsplit(self._values["enrol_url"])
            is_local = url.scheme == "http" and is_loopback(url.hostname)
            is_plain = url.hostname and url.port != 0 and "@" not in url.netloc
            if is_plain and (url.scheme == "https" or (is_local and "proxy" not in given)):
                return str(url.geturl())
        raise DeviceError("enrol_url must be https://HOST[:PORT], since its answer has a password")

    def _given_name(self) -> str | None:
        if "name" in self._values:
            return checked_name(self._values["name"], "name")
        if (file := self.optional_path("name_file")) is None:
            return None
        # A serial number in the device tree ends with a NUL, and a MAC address has colons.
        name = _read_text(file, "name file").rstrip("\0").strip().replace(":", "-")
        return checked_name(name, f"the name in {file}")

    def _proxy(self) -> str | None:
        if (proxy := self._values.get("proxy")) is None:
            return None
        with suppress(ValueError):
            if (url := urlsplit(proxy)).scheme == "http" and url.hostname and url.port != 0:
                return str(proxy)
        raise DeviceError("proxy must be http://[USER:PASSWORD@]HOST[:PORT]")

    def _secret(self, setting: str, what: str, variable: str) -> str | None:
        """Read a secret from the file that a setting names, or else from the environment."""
        file = self.optional_path(setting)
        if file is None:
            return os.environ.get(variable)
        lines = _read_text(file, f"{what} file").strip().split("\n")
        if lines == [""]:
            raise DeviceError(f"the {what} file {file} is empty")
        if len(lines) > 1:
            raise DeviceError(f"the {what} file {file} has several lines: keep only the {what}")
        return lines[0]

    def _required(self, name: str) -> str:
        if name not in self._values:
            flag = "--" + name.replace("_", "-")
            raise DeviceError(f"{name} is not set: give {flag}, or set it in the --config file")
        return str(self._values[name])


def column_exclusion(path: str) -> TableRule:
    """Return the rule that `--exclude-column TABLE.COLUMN` stands for."""
    # Either name may hold a dot, so it has to be plain which one is meant.
    table, _, column = path.partition(".")
    if not table or not column or "." in column:
        raise DeviceError(
            f"--exclude-column takes TABLE.COLUMN, not {path!r};"
            " use the config file for names with a dot",
            public="--exclude-column takes TABLE.COLUMN",
        )
    return TableRule(table, exclude_columns=[column])


def _read(file: Path) -> dict[str, Any]:
    try:
        values = _parse_toml(_read_text(file, "config file"))
    except (ValueError, RecursionError) as error:
        place = "".join(re.findall(r" \(at line \d+, column \d+\)$", str(error)))
        public = f"{file} is not valid TOML{place}"
        raise DeviceError(f"{file} is not valid TOML: {error}", public=public) from None
    _check(values, SETTINGS, str(file))
    for name, section in values.get("tables", {}).items():
        if not isinstance(section, dict):
            fault = "under [tables] must be a section"
            raise DeviceError(f"{file}: {name!r} {fault}", public=f"{file}: each entry {fault}")
        _check(section, _TABLE_SETTINGS, str(file), f", table {name!r}")
    return _resolve_paths(file, values)


def _resolve_paths(file: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a file's settings, with its paths taken from the file's folder."""
    return {
        name: file.parent / value if SETTINGS[name] is _PATH else value
        for name, value in values.items()
    }


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        import tomllib  # The bundle brings it along, for Python before 3.11.
    except ImportError:
        raise DeviceError("a config file needs Python 3.11, or the agent's bundle") from None
    return tomllib.loads(text)


def _read_text(file: Path, what: str) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DeviceError(f"cannot read the {what} {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DeviceError(f"the {what} {file} is not UTF-8 text") from None


def _check(
    values: Mapping[str, Any], kinds: Mapping[str, _Kind], where: str, table: str = ""
) -> None:
    # An unknown name is an error: a misspelt exclusion would send what it was meant to keep.
    for name, value in values.items():
        if name not in kinds:
            hint = "".join(
                f" (did you mean {n}?)" for n in difflib.get_close_matches(name, kinds, 1)
            )
            text = f"{where}{table}: unknown setting {name!r}{hint}"
            raise DeviceError(text, public=f"{where}: unknown setting{hint}")
        wanted, is_valid = kinds[name]
        if not is_valid(value):
            fault = f"{name} must be {wanted}"
            raise DeviceError(f"{where}{table}: {fault}, not {value!r}", public=f"{where}: {fault}")
