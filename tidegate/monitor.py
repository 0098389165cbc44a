"""The private port on which a role answers `/metrics`, `/healthz` and `/readyz` with no token."""

import logging
import socket
import sys
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from tidegate.settings import Settings, SettingsError

log = logging.getLogger(__name__)

Check = Callable[[], str | None]
"""Says what is wrong, or None. It is called from another thread and must not block for long."""


class Monitor:
    """Serves from the moment it is made. A role sets the checks once it has started."""

    def __init__(self, settings: Settings, port_setting: str = "monitor_port") -> None:
        self.health: Check = lambda: None
        self.readiness: Check = lambda: "starting"
        self.metrics: Callable[[], bytes] = generate_latest
        if (port := getattr(settings, port_setting)) is not None:
            self._serve(settings.monitor_host, port, port_setting)

    def _answer(self, path: str) -> tuple[int, str, bytes]:
        if path == "/metrics":
            return 200, CONTENT_TYPE_LATEST, self.metrics()
        check = {"/healthz": self.health, "/readyz": self.readiness}.get(path)
        if check is None:
            return 404, "text/plain", b"not found\n"
        problem = check()
        return 503 if problem else 200, "text/plain", f"{problem or 'ok'}\n".encode()

    def _serve(self, host: str, port: int, port_setting: str) -> None:
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                status, content_type, body = answer(self.path.partition("?")[0])
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: object) -> None:
                """Scrapes and probes are not worth a line each."""

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

            def handle_error(self, request: object, client_address: object) -> None:
                """A probe that gives up and hangs up is not worth a traceback."""
                if not isinstance(sys.exception(), ConnectionError):
                    log.exception("the monitor failed to answer")

        try:
            server = Server((host, port), Handler)
        except OSError as error:
            raise SettingsError(
                f"TIDEGATE_MONITOR_HOST, TIDEGATE_{port_setting.upper()}: "
                f"cannot listen on {host}:{port}: {error.strerror}"
            ) from None
        threading.Thread(target=server.serve_forever, args=[5], name="monitor", daemon=True).start()
