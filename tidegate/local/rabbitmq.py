"""RabbitMQ with its MQTT, Web MQTT and management plugins, as one node that can join no cluster."""

import os
from pathlib import Path

from tidegate.local.folder import DataFolder, write_private
from tidegate.local.ports import HOST
from tidegate.local.process import Command

USER = "tidegate"

CONFIG = """\
listeners.tcp.default = {host}:{amqp}
mqtt.listeners.tcp.default = {host}:{mqtt}
web_mqtt.tcp.ip = {host}
web_mqtt.tcp.port = {mqtt_ws}
management.tcp.ip = {host}
management.tcp.port = {admin}
default_user = {user}
default_pass = {password}
anonymous_login_user = none
mqtt.allow_anonymous = false
mqtt.max_session_expiry_interval_seconds = infinity
mqtt.prefetch = 10000
mqtt.max_packet_size_authenticated = 67108864
max_message_size = 67108864
collect_statistics_interval = 1000
cluster_exchange_limit = 7
log.console = true
log.console.use_colors = off
log.file = false
"""


def prepare(folder: DataFolder, prefix: Path) -> Command:
    """Write RabbitMQ's configuration and say how to run it."""
    home = folder.subfolder("broker")
    write_private(
        home / "rabbitmq.conf",
        CONFIG.format(
            host=HOST,
            amqp=folder.port("amqp"),
            mqtt=folder.port("mqtt"),
            mqtt_ws=folder.port("mqtt-ws"),
            admin=folder.port("broker-admin"),
            user=USER,
            password=folder.kept.broker_password,
        )
        + folder.extra_config("rabbitmq.conf")
        + "\n",
    )
    write_private(
        home / "enabled_plugins", "[rabbitmq_management,rabbitmq_mqtt,rabbitmq_web_mqtt].\n"
    )
    return node(home, prefix, folder.port("erlang"))


def node(home: Path, prefix: Path, erlang_port: int) -> Command:
    """How to run the node that `rabbitmq.conf`, `conf.d` and `enabled_plugins` in `home` set up."""
    rabbitmq = prefix / "lib/rabbitmq"
    # Not `rabbitmq-server`: that script forks, and leaves an epmd daemon that outlives the node.
    arguments = [
        *("-noinput", "-boot", "start_sasl", "-s", "rabbit", "boot"),
        *("+W", "w", "+pc", "unicode", "+Q", "65536", "+B", "i"),
        *("+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"),
        *("-syslog", "logger", "[]", "-syslog", "syslog_error_logger", "false"),
        *("-sname", "tidegate@localhost"),
    ]
    environment = {
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "HOME": str(home),
        "LC_ALL": "C.UTF-8",
        "ERL_LIBS": str(rabbitmq / "plugins"),
        "ERL_CRASH_DUMP_SECONDS": "0",
        # No epmd and no distribution listener, though RabbitMQ asks for the latter's port. These
        # cannot be arguments: every minute RabbitMQ runs a second `erl`, only to start an epmd.
        "ERL_AFLAGS": f"-start_epmd false -dist_listen false -erl_epmd_port {erlang_port}",
        # Nothing listens here, so the node never registers with an epmd that the machine has.
        "ERL_EPMD_PORT": str(erlang_port),
        "RABBITMQ_HOME": str(rabbitmq),
        "RABBITMQ_NODENAME": "tidegate@localhost",
        "RABBITMQ_PLUGINS_DIR": str(rabbitmq / "plugins"),
        "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
        # These three would otherwise be read from /etc/rabbitmq.
        "RABBITMQ_CONFIG_FILES": str(home / "conf.d"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(home / "advanced.config"),
        "RABBITMQ_CONF_ENV_FILE": str(home / "rabbitmq-env.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "enabled_plugins"),
        "RABBITMQ_MNESIA_BASE": str(home / "data"),
        "RABBITMQ_LOG_BASE": str(home),
    }
    return Command([prefix / "bin/erl", *arguments], environment, home)
