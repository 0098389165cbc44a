"""The `api` role."""

import gc
import os
import socket

import uvicorn

from tidegate.api.app import create_app
from tidegate.monitor import Monitor
from tidegate.settings import Settings, SettingsError
from tidegate.ui.web.app import add_console


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise SettingsError(
            f"TIDEGATE_API_HOST, TIDEGATE_API_PORT: cannot listen on {host}:{port}: {cause}"
        ) from None
    # Connections inherit it. Without it a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_api(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT."""
    config = uvicorn.Config(
        add_console(create_app(settings, Monitor(settings, "api_monitor_port"))),
        log_config=None,
        access_log=False,
        server_header=False,
        ssl_certfile=settings.api_cert_file,
        ssl_keyfile=settings.api_key_file,
        timeout_keep_alive=65,
        # Event streams never end by themselves.
        timeout_graceful_shutdown=3,
    )
    # Rows make no cycles, and by default each page of them would start several collections.
    gc.freeze()
    gc.set_threshold(10_000)
    uvicorn.Server(config).run([_listen(settings.api_host, settings.api_port)])
