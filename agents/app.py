"""The Faust app's settings."""

import ssl

import faust

from tidegate.agents.runtime.driver import App
from tidegate.settings import Settings
from tidegate.topics.kafka import WORKER_GROUP


def create_app(settings: Settings, partitions: int) -> App:
    """Make the worker's app, with no agent on it yet."""
    return App(
        WORKER_GROUP,
        broker=[f"kafka://{address}" for address in settings.kafka_bootstrap.split(",")],
        broker_credentials=_credentials(settings),
        # A dead worker's partitions move once its session has run out.
        broker_session_timeout=6,
        broker_heartbeat_interval=1,
        broker_rebalance_timeout=10,
        broker_request_timeout=20,
        broker_commit_interval=1,
        broker_commit_every=None,
        consumer_auto_offset_reset="earliest",
        consumer_max_fetch_size=2**20,
        store="memory://",
        table_standby_replicas=0,
        stream_buffer_maxsize=4096,
        stream_recovery_delay=0,
        # What is in the inbox at a rebalance is fetched again, so there is nothing to wait for.
        stream_wait_empty=False,
        topic_partitions=partitions,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )


def _credentials(settings: Settings) -> faust.SASLCredentials | faust.SSLCredentials | None:
    context = None
    if settings.kafka_security_protocol.endswith("SSL"):
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    if settings.kafka_sasl_password:
        return faust.SASLCredentials(
            username=settings.kafka_sasl_username,
            password=settings.kafka_sasl_password.get_secret_value(),
            mechanism=settings.kafka_sasl_mechanism,
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None
