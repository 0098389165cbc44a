"""The HTTPS requests with which a unit enrols, and says that it is locked out."""

from __future__ import annotations

import http.client
import json
import logging
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from urllib.parse import urlsplit

from ..errors import DeviceError
from ..settings.account import Account
from ..settings.config import Broker
from ..settings.enrolment import Credentials, Enrolment
from .transport import open_tunnel, tls_context

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 60
_ANSWER_BYTES = 10_000


class EnrolmentFailed(Exception):
    """`is_refusal` says that trying again is unlikely to help without an operator."""

    def __init__(self, message: str, *, is_refusal: bool) -> None:
        super().__init__(message)
        self.is_refusal = is_refusal


def enrol(broker: Broker, enrolment: Enrolment, timeout: float) -> Broker:
    """Get and store an account, and return the settings with it. Raises `EnrolmentFailed`."""
    failed = f"cannot enrol as {broker.root} at {enrolment.url}"
    try:
        status, body = _ask(broker, enrolment, timeout)
        username, password = (_field(body, name) for name in ("username", "password"))
        if status == 200 and username and password:
            enrolment.save(saved := Credentials(broker.root, None, username, password))
            log.info("enrolled as %s", broker.root)
            account = Account(enrolment.url, enrolment.file, saved)
            return replace(broker, username=username, enrolment=None, account=account)
    except (OSError, ValueError, http.client.HTTPException, DeviceError) as error:
        is_untrusted = isinstance(error, ssl.SSLCertVerificationError)
        raise EnrolmentFailed(f"{failed}: {error}", is_refusal=is_untrusted) from None
    detail = _field(body, "detail") or f"it answered {status}, and not as Tidegate's API does"
    raise EnrolmentFailed(f"{failed}: {detail}", is_refusal=400 <= status < 429)


def report_lockout(broker: Broker, account: Account, timeout: float) -> None:
    """Tell the cloud, if it can be reached, that the broker refuses this account's password."""
    unreachable = (OSError, ValueError, http.client.HTTPException, DeviceError)
    with suppress(*unreachable), _connected(broker, account.url, timeout) as (connection, path):
        connection.request("PUT", path, headers={"Authorization": f"Bearer {broker.username}"})
        connection.getresponse()


def _ask(broker: Broker, enrolment: Enrolment, timeout: float) -> tuple[int, bytes]:
    with _connected(broker, enrolment.url, timeout) as (connection, path):
        connection.sock.settimeout(_ANSWER_SECONDS)
        asked = {"name": broker.root.partition("/")[2], "key": enrolment.key_for(broker.root)}
        headers = {"Authorization": f"Bearer {enrolment.token}", "Content-Type": "application/json"}
        connection.request("POST", path, json.dumps(asked), headers)
        answer = connection.getresponse()
        return answer.status, answer.read(_ANSWER_BYTES)


@contextmanager
def _connected(
    broker: Broker, enrol_url: str, timeout: float
) -> Iterator[tuple[http.client.HTTPConnection, str]]:
    """Connect to the API, and give the connection with the path of `/enrol`."""
    url = urlsplit(enrol_url)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    with closing(http.client.HTTPConnection(host, port, timeout)) as connection:
        if broker.proxy:
            connection.sock = open_tunnel(broker.proxy, host, port, timeout)
        else:
            connection.connect()
        if url.scheme == "https":
            connection.default_port = port if port == 443 else 0  # For the Host header.
            connection.sock = tls_context(broker).wrap_socket(connection.sock, server_hostname=host)
        base = url.path.rstrip("/").removesuffix("/api/v1").removesuffix("/enrol")
        yield connection, f"{base}/enrol"


def _field(body: bytes, name: str) -> str | None:
    try:
        value = json.loads(body)[name]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return value if isinstance(value, str) else None
