"""Access tokens for SASL OAUTHBEARER, by OAuth's client credentials grant.

Both Kafka libraries take their tokens from here. A process makes a new client every few seconds,
so its clients share one token: each fetching its own would soon exhaust a provider's quota.
"""

import logging
import ssl
import threading
import time
from dataclasses import dataclass, field

import httpx
import msgspec

from tidegate.errors import Unavailable
from tidegate.settings import Settings

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300


@dataclass(frozen=True)
class Token:
    """An access token. Its times are seconds since 1970."""

    value: str = field(repr=False)
    renew_at: float
    expires_at: float


_lock = threading.Lock()
_tokens: dict[tuple[object, ...], Token] = {}


def current_token(settings: Settings) -> Token:
    """Return a valid token, and fetch a new one after half of its life. This may block.

    While the endpoint fails, the old token serves until it expires. Then this raises `Unavailable`.
    """
    client = (
        settings.kafka_oauth_token_url,
        settings.kafka_oauth_scope,
        settings.kafka_sasl_username,
        settings.kafka_sasl_password,
    )
    with _lock:
        token = _tokens.get(client)
        if token is None or time.time() >= token.renew_at:
            try:
                token = _fetch_token(settings)
            except Unavailable as error:
                if token is None:
                    raise
                log.warning("cannot renew the token for Kafka: %s", error)
                if time.time() >= token.expires_at:
                    raise
                retry_at = min(time.time() + _RETRY_SECONDS, token.expires_at)
                token = Token(token.value, retry_at, token.expires_at)
            _tokens[client] = token
        return token


def _fetch_token(settings: Settings) -> Token:
    url, user, password = (
        settings.kafka_oauth_token_url,
        settings.kafka_sasl_username,
        settings.kafka_sasl_password,
    )
    assert url and user and password  # The settings refuse OAUTHBEARER without them.
    trusted = ssl.create_default_context()
    if settings.kafka_ca_file:
        trusted.load_verify_locations(settings.kafka_ca_file)
    form = {"grant_type": "client_credentials"}
    if settings.kafka_oauth_scope:
        form["scope"] = settings.kafka_oauth_scope
    asked_at = time.time()
    try:
        login = (user, password.get_secret_value())
        answer = httpx.post(url.get_secret_value(), data=form, auth=login, verify=trusted)
        if answer.is_success:
            # Not strict, since some providers send the lifetime as a string.
            grant = msgspec.json.decode(answer.content, type=_Grant, strict=False)
            life = grant.expires_in
            return Token(grant.access_token, asked_at + life / 2, asked_at + life)
        cause = f"it answered {answer.status_code} {answer.reason_phrase}"
    except httpx.HTTPError as error:
        cause = str(error) or type(error).__name__
    except msgspec.DecodeError as error:
        cause = f"its answer is not a token: {error}"
    raise Unavailable(f"the token endpoint (TIDEGATE_KAFKA_OAUTH_TOKEN_URL): {cause}")
