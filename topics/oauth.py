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

_RETRY_SECONDS = 5


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300


@dataclass(frozen=True)
class Token:
    """An access token. Its times are seconds since 1970."""

    value: str = field(repr=False)
    renew_at: float
    expires_at: float


@dataclass
class _Login:
    """What a process knows of one OAuth client."""

    token: Token | None = None
    next_fetch_at: float = 0
    problem: str = "the token endpoint grants tokens that have already expired"


_lock = threading.Lock()
_logins: dict[tuple[object, ...], _Login] = {}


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
        login = _logins.setdefault(client, _Login())
        if time.time() >= login.next_fetch_at:
            try:
                login.token = _fetch_token(settings)
                login.next_fetch_at = login.token.renew_at
            except Unavailable as error:
                # Kafka's clients ask many times a second while they have no token.
                login.problem, login.next_fetch_at = str(error), time.time() + _RETRY_SECONDS
                if login.token:
                    log.warning("cannot renew the token for Kafka: %s", error)
        if login.token is None or time.time() >= login.token.expires_at:
            raise Unavailable(login.problem)
        return login.token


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
        credentials = (user, password.get_secret_value())
        answer = httpx.post(url.get_secret_value(), data=form, auth=credentials, verify=trusted)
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
