"""`endpoints.json`: how to reach a running stack."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from tidegate.local.errors import StackError
from tidegate.local.folder import default_data_dir, write_private
from tidegate.local.process import is_running

if TYPE_CHECKING:
    import httpx

FILE_NAME = "endpoints.json"


class Endpoints(msgspec.Struct, frozen=True, kw_only=True):
    """The addresses, credentials and process ids of a running stack.

    The URLs hold passwords. With `--servers-only`, the API's two fields are empty.
    """

    format_version: Literal[1] = 1
    api_url: str = ""
    api_token: str = ""
    mqtt_url: str
    mqtt_ws_url: str = ""
    amqp_url: str
    broker_admin_url: str
    kafka_bootstrap: str
    postgres_dsn: str
    postgres_admin_dsn: str = ""
    monitor_urls: dict[str, str] = {}
    pids: dict[str, int] = {}
    supervisor_pid: int | None = None

    @property
    def registry_url(self) -> str:
        """The schema registry's address, with the token as its password."""
        return f"{self.api_url}/registry".replace("://", f"://token:{self.api_token}@", 1)

    def __repr__(self) -> str:
        return f"Endpoints(api_url={self.api_url!r}, pids={self.pids!r})"

    def server_environment(self) -> dict[str, str]:
        """The settings with which a role reaches the three servers."""
        return {
            "TIDEGATE_POSTGRES_DSN": self.postgres_dsn,
            "TIDEGATE_KAFKA_BOOTSTRAP": self.kafka_bootstrap,
            "TIDEGATE_MQTT_URL": self.mqtt_url,
            "TIDEGATE_BROKER_ADMIN_URL": self.broker_admin_url,
        }

    def environment(self) -> dict[str, str]:
        """The settings that reach the servers, and those with which a command reaches the API."""
        api = {"TIDEGATE_API_URL": self.api_url, "TIDEGATE_API_TOKEN": self.api_token}
        return self.server_environment() | (api if self.api_url else {})

    def api_client(self) -> "httpx.Client":
        """A client for the routes under `/api/v1`, with the token. The caller closes it."""
        import httpx  # Late, since every command imports this module.

        return httpx.Client(
            base_url=f"{self.api_url}/api/v1",
            headers={"Authorization": f"Bearer {self.api_token}"},
            timeout=60,
            trust_env=False,
        )


def write_endpoints(data_dir: Path, endpoints: Endpoints) -> None:
    text = msgspec.json.format(msgspec.json.encode(endpoints)).decode()
    write_private(data_dir / FILE_NAME, text + "\n")


def read_endpoints(data_dir: Path | None = None) -> Endpoints:
    """The endpoints of the `tidegate up` that runs on this folder, or on the default one.

    Raises `StackError` if none is ready there, also when a killed one left its file behind.
    """
    data_dir = data_dir or default_data_dir()
    file = data_dir / FILE_NAME
    absent = StackError(f"no `tidegate up` is running on {data_dir}")
    try:
        endpoints = msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=Endpoints)
    except FileNotFoundError:
        raise absent from None
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StackError(f"cannot read {file}: {error}") from None
    if endpoints.supervisor_pid and not is_running(endpoints.supervisor_pid):
        raise absent
    return endpoints
