"""The Faust app's settings."""

import asyncio
import ssl

import faust
from aiokafka.abc import AbstractTokenProvider
from faust.auth import OAuthCredentials
from faust.types.auth import CredentialsT

from tidegate.agents.runtime.driver import App
from tidegate.errors import Unavailable
from tidegate.settings import Settings
from tidegate.topics.kafka import SESSION_TIMEOUT_SECONDS, WORKER_GROUP


def create_app(settings: Settings, partitions: int) -> App:
    """Make the worker's app, with no agent on it yet."""
    return App(
        WORKER_GROUP,
        broker=[f"kafka://{address}" for address in settings.kafka_bootstrap.split(",")],
        broker_credentials=_credentials(settings),
        broker_session_timeout=SESSION_TIMEOUT_SECONDS,
        broker_heartbeat_interval=1,
        broker_rebalance_timeout=10,
        broker_request_timeout=20,
        broker_commit_interval=1,
        broker_commit_every=None,
        consumer_auto_offset_reset="earliest",
        consumer_max_fetch_size=2**20,
        # A leader that saw no topics, because Kafka was starting, assigns no partition until then.
        # It is also how soon a worker learns that a frozen node's partitions have a new leader.
        consumer_metadata_max_age_ms=3000,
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


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Gives aiokafka an OAuth token for each connection that it opens."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def token(self) -> str:
        from tidegate.topics.oauth import current_token  # Few workers need httpx.

        try:
            return (await asyncio.to_thread(current_token, self._settings)).value
        except Unavailable as error:
            raise ConnectionError(str(error)) from None  # The kind that aiokafka retries.

    def extensions(self) -> dict[str, str]:
        return self._settings.kafka_oauth_extensions or {}


def _credentials(settings: Settings) -> CredentialsT | None:
    context = None
    if settings.kafka_security_protocol.endswith("SSL"):
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    if settings.kafka_oauth_token_url:
        return OAuthCredentials(oauth_cb=_TokenProvider(settings), ssl_context=context)
    if settings.kafka_sasl_password:
        return faust.SASLCredentials(
            username=settings.kafka_sasl_username,
            password=settings.kafka_sasl_password.get_secret_value(),
            mechanism=settings.kafka_sasl_mechanism,
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None
